// Finds the function that tells a group of units from the rest of its loop: its key.
#pragma once
#include "guard/learn/type/groups.h"

#define KEY_RECALL 0.98 // The share of a group's units that must run its key.

// All three counts are by function.
struct function_use {
	const struct shapes *shapes;
	uint64_t *calls;  // In the units of every loop, since a guard runs in them all.
	struct map units; // How many of this loop's units ran it.
	struct map edges; // How many of those are only edges.
};

struct key {
	uint32_t function; // NO_FUNCTION if there is none.
	double precision;  // Of the units that ran it, the share in this group.
	double reach;	   // Of the group's usual paths, the share that lies beneath it.
	bool is_handler;
};

struct function_use keys_count(const struct shapes *shapes, const group_vec *groups);
void keys_free(struct function_use *use);

struct key keys_choose(const struct function_use *use, const struct shape_group *group);
// The widest function that the group's units run, and none of those counted in `others`.
uint32_t keys_find_difference(const struct function_use *use, const struct shape_group *group,
			      const struct map *others);
// The key, if it has a name. Otherwise the named function that goes with the type most nearly,
// since an offset tells a reader nothing. `presence` and `units` are the whole type's.
uint32_t keys_choose_name(const struct function_use *use, const struct shape_group *group,
			  uint32_t key, const struct map *presence, uint32_t units);
