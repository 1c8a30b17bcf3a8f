// Runs the user's command for incidents. Each run is a job: a child of ours that writes the JSON,
// starts the command and enforces its timeout, even if we have exited. So nothing here waits.
#pragma once
#include "guard/watch/stats.h"
#include "model/store/writer.h"

#define DEFAULT_HOOKS_PER_MINUTE 10
#define DEFAULT_HOOK_TIMEOUT_NS (30 * NS_PER_S)

// Zero stands for the default.
struct hook_options {
	const char *command; // For sh -c, or NULL.
	int64_t per_minute, timeout_ns;
};

// One thread at a time may use it.
struct hook_runner;
// NULL if there is no command. The functions below accept that, and do nothing.
struct hook_runner *hook_runner_new(const struct hook_options *options, const char *store_path,
				    const struct run_facts *run, struct stats *stats);
void hook_runner_free(struct hook_runner *runner); // Gives the commands a moment to end.
void hook_run(struct hook_runner *runner, struct incident *incident);
// Collects the runs that have ended, and passes on what they said. Returns whether any are left.
bool hook_reap(struct hook_runner *runner);
