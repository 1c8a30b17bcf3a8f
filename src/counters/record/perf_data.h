// Reads what `perf record` wrote. Memory does not grow with the number of samples.
#pragma once
#include "base/error.h"
#include "model/recording.h"

#include <stdio.h>

// Appends a recording for each event that has samples, or else for the first. `name` is for
// messages, and debug_dir may be NULL.
MUST_CHECK struct error *perf_data_read(FILE *in, const char *name, const char *debug_dir,
					recording_vec *out);
