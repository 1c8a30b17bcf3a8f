// Events, from their spellings to what perf_event_open takes.
#pragma once
#include "pmu/count.h"
#include "pmu/pmu.h"

#include <linux/perf_event.h>

// An event as one kind of core knows it.
struct event_variant {
	bool exists;
	struct event_code code;
	cpu_set_t cpus;
};

struct event {
	char *name;
	enum count_source source;
	bool is_time;
	bool joins_previous;  // It is in a group, and not the first.
	bool is_weak;	      // Its group may be split if it does not fit.
	bool names_privilege; // So the kernel may not be left out when counting it is refused.
	bool is_absent;	      // The kernel is not asked, as it has nothing like it here.
	bool is_implied;      // Others need it, but nobody asked for its count.
	const char *stand_in; // See struct quantity.
	double scale;	      // What one count is worth.
	struct perf_event_attr attr; // Callers may add to it, so as to sample.
	// On a hybrid CPU, a core's event has one for each of pmu_cores(), in place of attr's code.
	struct event_variant variants[MAX_CORE_PMUS];
	size_t variant_count;
};

typedef VEC(struct event) event_vec;
void events_free(event_vec *events);
#define AUTO_EVENTS CLEANUP(events_free)

// Appends the events of a list as `perf stat -e` takes it, with wildcards expanded.
MUST_CHECK struct error *events_parse(const char *list, event_vec *out);
// How many events, from this one on, are in its group.
size_t events_group_size(const event_vec *events, size_t first);
// Every name that is known here. One may still fail to open.
string_vec event_names(void);