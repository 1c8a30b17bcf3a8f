// Jobs that are done by a second perfguard, so that it can be sampled or simulated.
#pragma once
#include "counters/audit/job.h"
#include "pmu/meter.h"
#include "pmu/simulated_events.h"

#define WORKER_OPTION "worker" // Of `audit`. It takes the batch's descriptor.

enum {
	MOST_BATCH_JOBS = 64,
	// Runs of zero turns. The first warms up, and the lowest count is the cost of measuring.
	OVERHEAD_RUNS = 3,
};

// Memory that both processes share.
struct batch {
	int fd;
	size_t job_count;
	struct job jobs[MOST_BATCH_JOBS]; // The worker cannot use their names.
	uint64_t repeats;		  // Of the first job; or 0, to count each once.
	// From the worker.
	uint64_t sled_address;
	int64_t counts[MOST_BATCH_JOBS][SIM_EVENT_COUNT];
	// From its meter.
	double total;	    // Of the first event.
	unsigned precision; // The precise_ip that sampling got.
};

MUST_CHECK struct error *batch_new(const struct job *jobs, size_t job_count, struct batch **out);
void batch_free(struct batch *batch);
DEFINE_AUTO(struct batch *, batch_free)

// Runs the worker as the request's command, which fills in the rest of the batch.
MUST_CHECK struct error *worker_run(struct batch *batch, struct meter_request request);
// In the worker.
MUST_CHECK struct error *worker_serve(int fd);
