// What the kernel lets us count.
#pragma once
#include "base/error.h"

#include <linux/perf_event.h>

// The system call. The descriptor is closed on exec.
int access_open(struct perf_event_attr *attr, pid_t tid, int cpu, int leader);
// A number under /proc/sys, as in "kernel/perf_event_paranoid", or `otherwise`.
long access_setting(const char *name, long otherwise);
bool access_has_watchdog(void); // The NMI watchdog, which keeps a counter of cycles to itself.
bool access_is_filtered(void);	// By seccomp.
// Fails if a seccomp filter would kill us for calling perf_event_open.
MUST_CHECK struct error *access_check_survival(void);
// Fails if a filter refuses the call. One that kills will kill the caller.
MUST_CHECK struct error *access_check_filter(void);
// Gives an error from perf_event_open a hint that says what would allow it, and returns it.
MUST_CHECK struct error *access_explain(struct error *err, const struct perf_event_attr *attr,
					pid_t tid) __attribute__((returns_nonnull));
