// From traces to a profile, whose times are at first those of the traced units.
#pragma once
#include "guard/learn/traces.h"
#include "model/profile/profile.h"

struct analysis_options {
	const char *unit; // A function whose calls are the units, or NULL to look for loops.
	int64_t floor_ns;
	double ticks_per_ns;
};

// NULL if no unit was found. *unit_count is set either way.
struct profile *analysis_run(const struct traces *traces, const struct analysis_options *options,
			     uint64_t *unit_count);
// Why no unit was found, and what to try.
MUST_CHECK struct error *analysis_explain_failure(const struct traces *traces, const char *unit);
void analysis_warn_of_limits(const struct profile *profile);
