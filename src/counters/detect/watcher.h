// Scores each thread's samples as they come. Anomalous windows in a row make one finding.
#pragma once
#include "counters/detect/model.h"
#include "counters/record/resolver.h"

struct watcher_settings {
	const struct model *model;
	const struct origin *origin; // Of the live samples.
	struct resolver *resolver;
	const char *program;
	unsigned least_windows; // Fewer in a row are no finding.
	// Called as a finding arises, with *id 0, and again as it ends. It may set *id.
	void (*on_finding)(void *context, const json_t *finding, int64_t *id);
	void *context;
};

struct watcher_totals {
	uint64_t windows, anomalous, unjudged, findings;
};

struct watcher;
// It borrows what the settings point to.
struct watcher *watcher_new(const struct watcher_settings *settings);
void watcher_free(struct watcher *watcher); // Accepts NULL.
DEFINE_AUTO(struct watcher *, watcher_free)

void watcher_add(struct watcher *watcher, const struct sample *sample);
// Ends its finding, if it has one. A later thread with that ID starts afresh.
void watcher_end_thread(struct watcher *watcher, pid_t tid);
struct watcher_totals watcher_finish(struct watcher *watcher); // Ends the findings that are open.
