// Sorts one loop's shapes into groups of similar ones, and counts which functions each group runs.
#pragma once
#include "guard/learn/shapes.h"

struct shape_group {
	u32_vec shapes; // The most frequent first.
	uint32_t units; // Those that are not held out.
	uint64_t calls; // In all of its units.
	uint32_t all_units;
	struct map presence; // For each function, how many of `units` ran it.
	bool is_edge;	     // The loop's own steps between a wait and a marker, and no work.
};

typedef VEC(struct shape_group) group_vec;

// The largest comes first. One unit in five of each group is kept aside, to test the guards on:
// held_out[shape] is set to how many.
group_vec groups_make(const struct shapes *shapes, uint32_t loop, uint32_t *held_out);
void groups_free(group_vec *groups);
