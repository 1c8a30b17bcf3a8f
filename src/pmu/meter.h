// Counts and samples the events of a program, through the kernel or on the simulated PMU.
#pragma once
#include "base/error.h"
#include "pmu/count.h"
#include "pmu/sample.h"

struct simulation;

// The first event overflows, and the rest only count. If it is cycles, and those cannot be sampled,
// the CPU clock takes its place.
struct sampling {
	uint64_t period, frequency_hz; // Give one, or neither to count without sampling.
	bool wants_precision;	       // The most on offer, unless the event names its own.
	bool wants_stacks;
	uint32_t stack_size; // How many bytes of each to copy, or 0 for 32 KiB.
	bool wants_counts;   // See struct sample.
	struct sample_sink sink;
};

static inline bool sampling_is_wanted(const struct sampling *sampling)
{
	return sampling->period || sampling->frequency_hz;
}

struct meter_request {
	const char *events; // A list, as `perf stat -e` takes it. NULL means cycles.
	char **command;	    // To start, with its threads and children; or NULL, for `pid`.
	pid_t pid;	    // If there is a command too, that only says for how long to count this.
	struct sampling sampling;
	const struct simulation *simulation; // NULL for the kernel's events.
};

// What sampling got, which may be less than was asked for.
struct sampling_mode {
	const char *event;
	enum count_source source;
	unsigned precision; // As precise_ip has it, from 0 to 3.
	bool covers_kernel;
	uint64_t period, frequency_hz; // The kernel has limits on these.
};

struct meter;
// The request is copied, but not what it points to. On failure, *status is how to exit: 125, 126 or
// 127.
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
