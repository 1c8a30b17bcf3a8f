// Judges how each type's times moved between two runs. On a shared machine a whole run may be
// slower than another by far more than sampling explains, so a type is held against the others.
#pragma once
#include "model/profile/latencies.h"

#define SHIFT_VERDICTS(X)               \
	X(SAME, "same")                 \
	X(SLOWER, "slower")             \
	X(LONGER_TAIL, "longer-tail")   \
	X(FASTER, "faster")             \
	X(TOO_FEW, "too-few")           \
	X(NO_HISTOGRAM, "no-histogram") \
	X(CAME, "came")                 \
	X(WENT, "went")

enum shift_verdict {
#define X(id, name) SHIFT_##id,
	SHIFT_VERDICTS(X)
#undef X
};

// The logarithm of new over old, and the range in which it surely lies. NAN where unknown.
struct estimate {
	double value, low, high;
};

struct shift {
	const latency_vec *old, *new; // Either may be NULL or empty.
	struct estimate median, tail; // The tail is the 99th percentile.
	struct estimate own;	      // Of the median, less what the other types' moved.
	enum shift_verdict verdict;
};

struct shift_rules {
	double tolerance; // As a logarithm.
	bool is_absolute; // The machine is quiet, so whatever moved is the program's doing.
};

struct common_shift {
	double value;	 // NAN if no type had enough units.
	bool is_notable; // Most types, and at least two, moved one way by more than the tolerance.
	bool is_regression; // And by more than a machine's noise explains.
};

// Fills in each shift from its histograms.
struct common_shift shifts_judge(struct shift *shifts, size_t count, struct shift_rules rules);
const char *shift_verdict_name(enum shift_verdict verdict);
bool shift_is_regression(const struct shift *shift);
