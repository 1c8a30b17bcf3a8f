// Finds, by trying them on ourselves, the best way that this machine has to count or to sample.
#pragma once
#include "pmu/event.h"
#include "pmu/request.h"

struct sampling_plan {
	struct sampling_mode mode;
	// Before Linux 6.12, an event whose samples carry counts cannot be inherited.
	bool is_inherited;
	struct event tracker; // Reports mappings, names and forks, in records of the same layout.
};

// Forms the groups that the events need, and splits each weak one that does not fit.
void plan_groups(event_vec *events, const struct sampling *sampling);
// Makes the first event sample, or puts the CPU clock in its place.
MUST_CHECK struct error *plan_sampling(event_vec *events, const struct sampling *sampling,
				       struct sampling_plan *out);
// perf's dummy event, which counts nothing but has a running time.
struct event plan_dummy_event(void);

// The events that serve a diagnosis best on this machine, as a list that is the caller's.
char *plan_default_events(void);
