// Compares two profiles, or two stores, type by type.
#pragma once
#include "guard/revise/path_changes.h"
#include "guard/revise/shift.h"
#include "model/store/reader.h"

struct timed_type {
	char *name; // Empty for a store's untyped units.
	latency_vec latencies;
	bool lacks_histogram; // Its profile has only a summary of its times, as older ones do.
};

// One side of a comparison. If it is of a profile, the two have their types in the same order.
struct timings {
	VEC(struct timed_type) types;
	const struct profile *profile; // Borrowed, or NULL.
};

struct timings timings_of_profile(const struct profile *profile);
MUST_CHECK struct error *timings_of_store(const struct store *store, struct timings *zeroed);
void timings_free(struct timings *timings);

struct compared_type {
	const struct timed_type *old, *new; // One may be NULL.
	struct shift shift;
	path_change_vec changes;
};

// It borrows from both sides.
struct diff {
	VEC(struct compared_type) types; // Regressions first.
	struct common_shift common;
	struct shift_rules rules;
	size_t regressions, without_histogram; // Among the types.
};

struct diff diff_make(const struct timings *old, const struct timings *new,
		      struct shift_rules rules);
void diff_free(struct diff *diff);
