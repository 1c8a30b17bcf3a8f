// Enters or leaves processes. A child does it, so whatever goes wrong, its end lets every thread
// go.
#pragma once
#include "guard/enter/attach/steps.h"

enum errand_kind {
	ERRAND_LOAD, // Only as much of entering as needs no plan.
	ERRAND_ENTER,
	ERRAND_LEAVE,
};

struct errand {
	pid_t pid;
	enum errand_kind kind;
	bool is_impatient; // It has failed for a while.
	// The outcome. The error is the caller's, and its code is as guard/tracee/target.h says.
	struct error *err;
	int64_t pause_ns; // The longest for which a thread was held.
};

// Runs as many as fit into a moment, in order, and returns how many: at least one.
size_t errand_run(struct errand *errands, size_t count, const struct brief *brief);
