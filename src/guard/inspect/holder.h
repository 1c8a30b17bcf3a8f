// Finds who holds up a blocked unit, only ever on evidence, and takes that thread's stack.
#pragma once
#include "guard/inspect/inspector.h"
#include "guard/inspect/samples.h"
#include "guard/inspect/waited.h"

#define SEARCH_AFTER_NS (20 * NS_PER_MS) // In one wait, before the searches that cost more.

struct waiter {
	pid_t pid, tid;
	const struct thread_snapshot *snapshot;
	const struct waited_file *file;
	const struct runtime_wait *runtime; // NULL unless it waits for its runtime.
};

// A zeroed one is ready. A holder's `peer` is still the link of its descriptor.
struct holder_search {
	// For the wait in which the unit has spent longest.
	int64_t since_ns;
	unsigned steps;
	// For a runtime's lock: its owner as the process knows it, and that one's lead in looks.
	pid_t own_tid;
	int lead;
	bool has_searched, has_captured, needs_root;
	struct holder owner;
	struct perf_sampler *sampler; // For the owner's stack.
	char *address;		      // Of the socket's far end.

	// For all of its waits from then on.
	struct waker_watch *watch;
	pid_t watched;
	struct holder waker;
	int64_t waker_waited_ns;
};

void holder_search_restart(struct holder_search *search,
			   struct inspector *inspector); // Another wait leads.
void holder_search_free(struct holder_search *search, struct inspector *inspector);
// At each look that finds the unit in the leading wait. Stacks join the samples, with no weight.
void holder_search_step(struct holder_search *search, struct inspector *inspector,
			const struct waiter *waiter, struct samples *samples);
// At each look, and at the unit's end: takes the wake-ups from before then.
void holder_search_collect(struct holder_search *search, struct inspector *inspector,
			   struct samples *samples, int64_t end_ns);
void holder_search_report(const struct holder_search *search, struct incident *incident);
