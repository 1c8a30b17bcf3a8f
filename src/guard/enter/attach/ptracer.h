// Enters or leaves processes, from a short-lived child. Whatever goes wrong, the kernel lets every
// thread go when that child ends.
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
	int64_t first_try_ns,
		next_try_ns; // For the caller, like is_announced. 0 until it is tried.
	bool is_announced;
	// The outcome. The error is the caller's, and its code is as guard/tracee/target.h says.
	struct error *err;
	int64_t pause_ns; // The longest for which a thread was held.
};

// Runs as many as fit into about 100 ms, in order, and returns how many: at least one.
size_t ptracer_run(struct ptracer_job *jobs, size_t count, const struct attach_config *config);
