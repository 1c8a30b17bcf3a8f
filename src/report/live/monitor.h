// Shows a supervisor's figures to scrapers and to `top`, from a thread of its own. Unless there are
// metrics to serve, that thread starts only when `top` first calls.
#pragma once
#include "guard/link/shmem.h"
#include "report/live/hook.h"

// What the user asked to be told to other programs.
struct outlets {
	const char *metrics_address; // Or NULL.
	struct hook_options hook;
};

struct monitor_options {
	const char *program, *store_path;
	const char *metrics_address; // Or NULL.
	const struct shmem *shmem;
};

struct monitor;
// The store must exist. What the options point to is borrowed.
MUST_CHECK struct error *monitor_open(const struct monitor_options *options, struct monitor **out);
void monitor_close(struct monitor *monitor);	      // Accepts NULL.
struct stats *monitor_stats(struct monitor *monitor); // Where to note what it is to show.

// A descriptor, or -1. Once it is readable, stop polling it and call monitor_wake.
int monitor_doorbell(const struct monitor *monitor);
void monitor_wake(struct monitor *monitor);
