// Runs the user's command for incidents. Each run is a job: a child of ours that writes the JSON,
// starts the command and enforces its timeout, even if we have exited. So nothing here waits.
#pragma once
#include "guard/watch/sink.h"

#define HOOK_RESULTS(X)           \
	X(SUCCEEDED, "succeeded") \
	X(FAILED, "failed")       \
	X(TIMED_OUT, "timed-out") \
	X(SKIPPED, "skipped")

enum hook_result {
#define X(id, name) RESULT_##id,
	HOOK_RESULTS(X)
#undef X
		RESULT_COUNT
};

// The sink's options, and what it counts.
struct hook_config {
	const char *command; // For sh -c.
	uint64_t per_minute; // Zero stands for the default.
	int64_t timeout_ns;  // Likewise.
	_Atomic uint64_t results[RESULT_COUNT];
};

extern const struct sink_ops hook_sink;
