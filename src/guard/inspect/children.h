// The processes that a unit started, and that those started in turn.
#pragma once
#include "base/vec.h"

struct child_seen {
	pid_t pid;
	char name[16];
};

// A zeroed one is ready.
struct children_seen {
	VEC(struct child_seen) seen;
	int64_t next_ns;
};

// To be called at each look, of which it uses fewer as the unit goes on.
void children_look(struct children_seen *children, pid_t pid, pid_t tid, int64_t start_ns);
