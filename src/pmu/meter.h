// Counts and samples the events of a program, through the kernel or on the simulated PMU.
#pragma once
#include "base/error.h"
#include "pmu/request.h"

struct meter;
// The request is copied, but not what it points to. On failure, *status is 125, 126 or 127.
MUST_CHECK struct error *meter_start(const struct meter_request *request, struct meter **out,
				     int *status);
// Relays signals and feeds the sink for this long, or if that is negative, until the end: that of
// the command, or for `pid`, that of the process, or SIGINT or SIGTERM.
MUST_CHECK struct error *meter_wait(struct meter *meter, int64_t timeout_ns, bool *has_ended);
// Appends the totals so far, in the order of the request, and sets the elapsed time.
MUST_CHECK struct error *meter_read(struct meter *meter, struct count_block *block);
// Waits for the end, and then reads.
MUST_CHECK struct error *meter_finish(struct meter *meter, struct count_block *block);
// The meter's copy, in which a thread's ID has become that of its process.
const struct meter_request *meter_request(const struct meter *meter);
struct sampling_mode meter_sampling_mode(const struct meter *meter);
int meter_wait_status(const struct meter *meter);      // As waitpid gave it, or 0 for `pid`.
bool meter_was_interrupted(const struct meter *meter); // By a signal that asks programs to end.
void meter_free(struct meter *meter);		       // Accepts NULL.
DEFINE_AUTO(struct meter *, meter_free)
