// Runs one command of many under a meter, where an early end of it is a failure.
#pragma once
#include "pmu/meter.h"

#include <signal.h>

struct metered {
	struct meter *meter;
	const char *name;
	sigset_t blocked; // Before the meter blocked every signal.
};

// What the command prints goes to standard error, out of the way of our results.
MUST_CHECK struct error *metered_start(const struct meter_request *request, struct metered *out);
// As meter_wait, then appends the totals. The error's code is EINTR if we were asked to end.
MUST_CHECK struct error *metered_wait(struct metered *metered, int64_t timeout_ns,
				      struct count_block *totals, bool *has_ended);
void metered_end(struct metered *metered); // Accepts a zeroed one.
#define AUTO_METERED CLEANUP(metered_end)
