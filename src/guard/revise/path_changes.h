// Where a type's code differs between two profiles.
#pragma once
#include "base/map.h"
#include "model/profile/profile.h"

enum path_change_kind {
	PATH_NEW,
	PATH_MORE_CALLS,
	PATH_CHANGED_CODE,
};

struct path_change {
	enum path_change_kind kind;
	uint64_t function;	     // In the new profile.
	double old_calls, new_calls; // In an average unit.
	double weight;		     // The calls that it adds, with those beneath it.
	string_vec path; // From the unit's start down to the function, by the commonest callers.
};

typedef VEC(struct path_change) path_change_vec;

// Two profiles, and which function of the old one each of the new one's was.
struct function_map {
	const struct profile *old, *new;
	struct map old_of_new;
};

struct function_map function_map_of(const struct profile *old, const struct profile *new);
// The share of their functions that two types have in common.
double function_map_overlap(const struct function_map *functions, const struct profile_type *old,
			    const struct profile_type *new);

// Those that add the most calls come first. For a type that regressed, pass `steady`, the set of
// functions that the types which did not regress run: small changes are then listed too, and so is
// changed code outside that set.
path_change_vec path_changes_find(const struct function_map *functions,
				  const struct profile_type *old, const struct profile_type *new,
				  const u64_vec *steady);
void path_changes_free(path_change_vec *changes);
