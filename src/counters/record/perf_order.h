// Puts the records of a perf.data file in order of time. perf empties one CPU's ring after another,
// so a sample can come before the mapping or the fork that explains it.
#pragma once
#include "counters/record/perf_file.h"

struct held_record {
	int64_t time_ns;
	uint64_t arrival;
	struct perf_event_header *copy; // Or NULL, if it is to be read again...
	uint64_t offset;		// ...from here.
	uint32_t size, event;
};

// Set the first three, and zero the rest.
struct perf_order {
	struct perf_file *file;
	struct error *(*deliver)(void *context, const struct perf_event_header *record,
				 unsigned event);
	void *context;
	VEC(struct held_record) held;
	size_t held_bytes;
	uint64_t arrivals;
	int64_t latest_ns, settled_ns;
};

// Each of these may deliver records, and returns the first failure to.
MUST_CHECK struct error *perf_order_add(struct perf_order *order, struct perf_record record,
					unsigned event, int64_t time_ns);
MUST_CHECK struct error *perf_order_end_round(struct perf_order *order);
MUST_CHECK struct error *perf_order_finish(struct perf_order *order);
void perf_order_free(struct perf_order *order);
