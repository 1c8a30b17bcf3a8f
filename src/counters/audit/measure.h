// Counts what jobs do, through the kernel or on the simulated PMU.
#pragma once
#include "counters/audit/finding.h"
#include "counters/audit/job.h"
#include "pmu/event.h"

struct audit_setup {
	struct job_env env;
	const struct simulation *simulation; // NULL for the kernel's events.
	bool samples_every_event;	     // Rather than one of each sort.
};

// What one run of a job added to one event, less the cost of measuring.
struct job_result {
	double count;	   // NAN if the job does not suit the event.
	double interrupts; // NAN if they were not counted.
};

// Runs each job once for each finding's event. (*out)[finding * job_count + job] is the caller's.
// An event that cannot be counted gets its `refusal`. Those, and dead ones, are then left out.
MUST_CHECK struct error *measure_jobs(const struct audit_setup *setup, finding_vec *findings,
				      const struct job *jobs, size_t job_count,
				      struct job_result **out);
// As events_parse, but a hardware event counts user mode alone, where the true counts are known.
MUST_CHECK struct error *measure_parse_events(const char *list, event_vec *events);
