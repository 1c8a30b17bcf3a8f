// Scores each thread's samples as they come. Anomalous windows in a row make one finding.
#pragma once
#include "base/map.h"
#include "counters/detect/model.h"
#include "counters/record/resolver.h"

// Fill in the first seven, which are borrowed, and zero the rest.
struct watcher {
	const struct model *model;
	const struct origin *origin; // Of the live samples.
	struct resolver *resolver;
	const char *program;
	unsigned least_windows; // Fewer in a row are no finding.
	// Called as a finding arises, and again as it ends. They are numbered from 1.
	void (*on_finding)(void *context, const json_t *finding, int64_t number, bool is_finished);
	void *context;

	uint64_t windows, anomalous, unjudged, findings;
	uint64_t lost; // Samples.
	VEC(struct watched_thread) threads;
	struct map places; // From a thread's ID to its index, plus one. It may be stale.
};

struct sample_sink watcher_sink(struct watcher *watcher);
void watcher_finish(struct watcher *watcher); // Ends the open findings, and frees the threads.
