// Cuts the traces into units, as the agent will, and reduces each to its shape: the set of call
// paths in its tree. A shape ignores how often a path ran, so a huge request has the same shape as
// its small relatives, and stands out among them.
#pragma once
#include "guard/learn/loop/loops.h"

// A chain of calls from a unit's start, with tail calls beneath their callers. Path 0 is empty.
struct path {
	uint32_t parent;
	uint32_t function;
	bool is_handler; // Called through a pointer.
};

struct shape {
	u32_vec paths;	      // A set.
	uint32_t *path_calls; // For each of those, in all of its units together.
	uint32_t loop;
	uint32_t count; // Of its units. One with none is given a type, and has no say in making
			// them.
	uint64_t calls;
	bool is_edge; // Always between a wait and a marker, and never read a request.
	bool took_request;
};

struct traced_unit {
	uint32_t shape;
	float ticks; // Estimated, and inflated by the tracing.
};

struct shapes {
	struct catalog *catalog;
	uint32_t loop_count;
	VEC(struct path) paths;
	VEC(struct shape) shapes;
	VEC(struct traced_unit) units;
};

struct shapes shapes_cut(const struct traces *traces, const struct loops *loops);
void shapes_free(struct shapes *shapes);
