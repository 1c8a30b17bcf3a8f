// Compares two profiles, or two stores, type by type.
#pragma once
#include "guard/revise/path_changes.h"
#include "guard/revise/shift.h"
#include "model/store/reader.h"

// A store, as a profile with no modules, whose types have only names and histograms. The name of
// its untyped units is empty.
MUST_CHECK struct error *diff_read_store(const struct store *store, struct profile **out);
// Its profile has only a summary of its times, as older ones do.
bool diff_lacks_histogram(const struct profile_type *type);

struct compared_type {
	const struct profile_type *old, *new; // One may be NULL.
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

struct diff diff_make(const struct profile *old, const struct profile *new,
		      struct shift_rules rules);
void diff_free(struct diff *diff);
