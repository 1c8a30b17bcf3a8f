// Tells whether the threads that serve clients are the guarded ones, from the agents' count of
// the input that other threads read.
#pragma once
#include "base/macros.h"

// The counts run from the start of guarding, and wrap.
struct coverage_reading {
	int64_t at_ns;
	uint32_t unguarded_reads, units;
};

enum coverage {
	COVERAGE_UNDECIDED,
	COVERAGE_GOOD,
	COVERAGE_POOR, // Most of the work is in threads that are not guarded.
	COVERAGE_NONE, // Clients are being served apace, and no unit has ever started.
};

enum coverage coverage_judge(const struct coverage_reading *earlier,
			     const struct coverage_reading *now);
