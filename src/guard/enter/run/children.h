// Every process that a command gives rise to, daemons included: we adopt the orphans.
#pragma once
#include "base/vec.h"
#include "guard/enter/program.h"

struct children {
	int signals;	       // Readable when children_step has something to do.
	pid_t child;	       // 0 once it has ended.
	int status;	       // The child's.
	int end_signal;	       // The latest request to end, which orphans must also get; or 0.
	bool spares_our_group; // It came from the terminal, so they have had it.
	u32_vec signalled;     // The orphans that have had it from us, as a set.
};

MUST_CHECK struct error *children_start(const struct program *program, const char *setting,
					struct children *out);
void children_free(struct children *children);
// Reaps, and passes signals on. Never blocks.
void children_step(struct children *children);
bool children_remain(void);
