// The events on which the return-chain detector rests, and how far they can be believed here.
#pragma once
#include "counters/detect/return_rule.h"
#include "pmu/simulation.h"

// Their order in the list, of which the first is sampled.
enum { EVENT_MISSES, EVENT_INSTRUCTIONS, EVENT_PAGE_FAULTS, EVENT_INTERRUPTS };

struct return_events {
	char *list; // For a meter_request. It has interrupts only if they need correcting for.
	bool is_audited, page_faults_are_dead;
	struct return_allowance allowance;
};

// `simulation` is as in a meter_request. `misses` names the event for mispredicted returns, or is
// NULL for this CPU's own.
MUST_CHECK struct error *return_events_choose(const struct simulation *simulation,
					      const char *misses, struct return_events *out);
