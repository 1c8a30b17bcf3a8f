// Measures how far this machine's events, or the simulated PMU's, can be believed.
#pragma once
#include "counters/audit/finding.h"

struct audit_request {
	const char *events; // A list, as `perf stat -e` takes it, or NULL for the usual ones.
	const struct simulation *simulation;
	void (*on_stage)(const char *stage, int number, int count); // May be NULL.
};

// Appends a finding for each event, even on failure.
MUST_CHECK struct error *audit_run(const struct audit_request *request, finding_vec *findings);
// Adds the findings to the saved audit, which keeps its other events. *path is the caller's.
MUST_CHECK struct error *audit_save(const finding_vec *findings,
				    const struct simulation *simulation, char **path);
