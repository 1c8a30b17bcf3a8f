// A process and its workers: the descendants that run the same executable.
#pragma once
#include "guard/enter/attach/errand.h"
#include "guard/enter/attach/selection.h"
#include "guard/learn/learner.h"

struct pending_errand {
	pid_t pid;
	enum errand_kind kind;
	int64_t first_try_ns, next_try_ns; // The first is 0 until then.
	bool is_announced;
};

struct brood {
	pid_t root;
	struct brief brief;
	struct image *own_agent; // The brief's, if it was not given.
	u32_vec workers;	 // A set, of all that have been found.
	VEC(struct pending_errand) pending;
	bool needs_search; // A process that has since been entered may have forked first.
	bool is_tracing;   // If so, only the selection's choice of workers is entered.
	struct selection selection;
	int64_t next_selection_ns;
	uint32_t jump_requests; // As many as have been heard.
	int64_t entered_ns;	// When a process was last entered; 0 until the first is.
	int64_t longest_pause_ns;
};

MUST_CHECK struct error *brood_init(struct brood *brood, pid_t root, const struct brief *brief);
// For a program that was started with the agent. Only those that ask for jumps are visited.
void brood_init_for_members(struct brood *brood, struct exchange *exchange);
void brood_free(struct brood *brood);

// Does a moment's worth of what is due. It fails only if the first process cannot be entered. The
// learner, unless it is NULL, is given the modules of those that are to be traced.
MUST_CHECK struct error *brood_tend(struct brood *brood, struct learner *learner);
// When brood_tend should next be called, at the latest.
int64_t brood_due_ns(const struct brood *brood);
bool brood_is_complete(const struct brood *brood);
// Restores the code of every process that shares our slots, whoever its parent now is.
MUST_CHECK struct error *brood_leave(struct brood *brood);
