// Jobs that are done by a second perfguard, so that it can be sampled or simulated.
#pragma once
#include "counters/audit/job.h"
#include "pmu/meter.h"
#include "pmu/simulated_events.h"

#define WORKER_OPTION "worker" // Of `audit`. It takes the order's descriptor.

enum {
	MOST_ORDERED_JOBS = 64,
	// Of no turns. The first warms up, and the least is the cost of measuring.
	OVERHEAD_RUNS = 3,
};

// Memory that both processes share.
struct order {
	int fd;
	size_t job_count;
	struct job jobs[MOST_ORDERED_JOBS]; // The worker cannot use their names.
	uint64_t repeats;		    // Of the first job; or 0, to count each once.
	// From the worker.
	uint64_t sled_address;
	int64_t counts[MOST_ORDERED_JOBS][SIM_EVENT_COUNT];
};

MUST_CHECK struct error *order_new(const struct job *jobs, size_t job_count, struct order **out);
void order_free(struct order *order);
DEFINE_AUTO(struct order *, order_free)

struct worker_result {
	double total;	    // Of the first event.
	unsigned precision; // That sampling got.
};

// Fills in the order's counts.
MUST_CHECK struct error *worker_count(struct order *order, const struct simulation *simulation);
// Runs the worker as the request's command.
MUST_CHECK struct error *worker_run(struct order *order, struct meter_request request,
				    struct worker_result *out);
// In the worker.
MUST_CHECK struct error *worker_serve(int fd);
