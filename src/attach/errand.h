// The steps of entering and leaving one process. Each may be repeated, and does nothing, and stops
// no thread, if it finds its work done.
#pragma once
#include "attach/filter.h"
#include "attach/target.h"
#include "launch/exchange.h"

enum errand_kind {
	ERRAND_LOAD,  // The agent.
	ERRAND_CLEAR, // What a supervisor that died has left.
	ERRAND_JOIN,
	ERRAND_PATCH,
	ERRAND_LEAVE,
};

struct errand_brief {
	const struct exchange *exchange;
	const struct image *agent;
	struct filter_needs needs;
	struct stat executable; // A process that has come to run another is left alone.
	bool is_impatient;	// It has failed for a while.
};

// A child does it, so whatever goes wrong, its end lets every thread go. *pause_ns is how long any
// was held. The error's code is as attach/target.h says.
MUST_CHECK struct error *errand_run(enum errand_kind errand, pid_t pid,
				    const struct errand_brief *brief, int64_t *pause_ns);
