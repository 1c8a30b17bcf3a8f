// What a meter and its backend are asked to count or sample, and what they could grant.
#pragma once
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
