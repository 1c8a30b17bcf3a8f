// Sorts one loop's shapes into groups of similar ones, and counts which functions each group runs.
#pragma once
#include "guard/learn/type/shapes.h"

struct shape_group {
	u32_vec shapes; // The most frequent first.
	uint32_t units;
	uint64_t calls;	     // In all of its units.
	struct map presence; // For each function, how many of its units ran it.
	bool is_edge;	     // The loop's own steps between a wait and a marker, and no work.
};

typedef VEC(struct shape_group) group_vec;

// Of its units, those that ran the function.
static inline double group_share(const struct shape_group *group, uint32_t function)
{
	return (double)map_get(&group->presence, function) / group->units;
}

group_vec groups_make(const struct shapes *shapes, uint32_t loop); // The largest comes first.
void groups_free(group_vec *groups);
