// Chooses what to sample, and with what. The events are each thread's own: the kernel saves and
// restores them at every context switch, so no other process's counts get into a sample.
#pragma once
#include "counters/detect/origin.h"
#include "pmu/meter.h"
#include "pmu/simulation.h"

#define CONTROL_FLOW_EVENTS "stores,indirect-calls,returns,return-misses"
#define TIMER_EVENTS "page-faults,major-faults,context-switches,cpu-migrations"

// What is NULL or 0 is left to us.
struct collection_options {
	const char *events, *period_event;
	uint64_t period;
	bool wants_software;
	struct simulation simulation;
};

struct collection {
	struct origin origin;
	const char *stand_ins[MOST_EVENTS]; // What each really counts, or NULL.
	char *list; // For the meter: the period's event, and then the others.
	struct simulation simulation;
};

#define AUTO_COLLECTION CLEANUP(collection_clear)
void collection_clear(struct collection *collection);

// Hardware if it has every event, or else the simulated PMU, or else software events on a timer.
// These two fill in a zeroed collection, which is the caller's to clear even on failure.
MUST_CHECK struct error *collection_choose(const struct collection_options *wanted,
					   struct collection *out);
// The same events, period and source as those of earlier samples.
MUST_CHECK struct error *collection_repeat(const struct origin *origin,
					   const struct simulation *simulation,
					   struct collection *out);

void collection_announce(const struct collection *collection); // With any stand-in.
// Each sample's first count is that of the period's event. The request borrows from the collection.
struct meter_request collection_request(const struct collection *collection, char **command,
					struct sample_sink sink);
