// Applies return rules to the samples of a running program, thread by thread.
#pragma once
#include "base/map.h"
#include "base/vec.h"
#include "counters/detect/return_events.h"
#include "pmu/sample.h"

// A rule, and what it has found. An episode is a run of windows that are not clean.
struct return_result {
	struct return_rule rule;
	uint64_t windows[RETURN_VERDICTS];
	uint64_t episodes[RETURN_VERDICTS]; // By the worst window of each.
};

// Fill in the first four, and zero the rest.
struct return_watch {
	const struct return_events *events;
	VEC(struct return_result) results;
	// Called as an episode begins, and again if it turns from unjudged to flagged. May be NULL.
	void (*on_finding)(void *context, const struct return_rule *rule,
			   const struct return_window *window, const struct sample *sample);
	void *context;

	struct map threads;
	uint64_t losses, misses_seen;
};

struct sample_sink return_watch_sink(struct return_watch *watch);
// Takes the program's whole count of misses. Those that no sample told of end unjudged windows.
void return_watch_finish(struct return_watch *watch, uint64_t misses);
void return_watch_free(struct return_watch *watch);

enum return_verdict return_result_verdict(const struct return_result *result);
