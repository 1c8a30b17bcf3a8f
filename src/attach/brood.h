// A process and its workers: the descendants that run the same executable.
#pragma once
#include "attach/errand.h"
#include "base/vec.h"
#include "learn/learner.h"

struct newcomer {
	pid_t pid;
	enum errand_kind next;
	int64_t since_ns;
	bool is_announced;
};

struct brood {
	pid_t root;
	struct errand_brief brief;
	u32_vec seen; // A set.
	VEC(struct newcomer) waiting;
	bool is_complete; // Every worker is entered, or was forked by one that is.
	uint32_t entered_count;
	uint32_t jump_requests; // As many as have been heard.
	int64_t longest_pause_ns;
};

MUST_CHECK struct error *brood_init(struct brood *brood, pid_t root,
				    const struct errand_brief *brief);
void brood_free(struct brood *brood);
// Enters the processes that it can, and leaves the others for the next call. It fails only if the
// first cannot be entered. The learner, unless it is NULL, is given their modules.
MUST_CHECK struct error *brood_enter(struct brood *brood, struct learner *learner);
// Where code may not be made writable, agents cannot put the guards in the tracing's place. If any
// has said so since the last call, the next brood_enter does it for them.
void brood_hear_requests(struct brood *brood);
// Restores the code of every process that shares our slots, whoever its parent now is.
MUST_CHECK struct error *brood_leave(struct brood *brood);
