// The CPU makers' own names for events, from libpfm4. The first call loads its tables.
#pragma once
#include "pmu/pmu.h"

#include <linux/perf_event.h>

// Sets the type and configs, and the exclusions if the name has libpfm4's own, such as u=1:k=0.
// The error's code is ENOENT if there is no such event.
MUST_CHECK struct error *vendor_encode(const char *name, struct perf_event_attr *attr);
void vendor_list(string_vec *names); // Appends those of this CPU, as event.umask.
