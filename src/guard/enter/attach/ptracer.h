// Enters or leaves processes. A child does it, so whatever goes wrong, its end lets every thread
// go.
#pragma once
#include "guard/enter/attach/steps.h"

enum job_kind {
	JOB_LOAD, // Only as much of entering as needs no plan.
	JOB_ENTER,
	JOB_LEAVE,
};

struct ptracer_job {
	pid_t pid;
	enum job_kind kind;
	bool is_overdue; // It has failed for a while.
	// The outcome. The error is the caller's, and its code is as guard/tracee/target.h says.
	struct error *err;
	int64_t pause_ns; // The longest for which a thread was held.
};

// Runs as many as fit into a moment, in order, and returns how many: at least one.
size_t ptracer_run(struct ptracer_job *jobs, size_t count, const struct attach_config *config);
