// Reads samples from a file of `detect collect`, from `perf stat -I` output, or from CSV.
#pragma once
#include "counters/detect/dataset.h"

#include <stdio.h>

// A file of `detect collect` is this mark, a JSON object on the rest of the line, and then CSV.
#define SAMPLES_MARK "# perfguard samples "
#define SAMPLES_VERSION 1

// Into an empty dataset, which is the caller's to clear even on failure.
MUST_CHECK struct error *input_read_stream(FILE *stream, const char *name, struct dataset *data);
// Likewise. The path "-" is standard input.
MUST_CHECK struct error *input_read(const char *path, struct dataset *data);
// Adds the runs of another file, which must be of the same origin. Those that have no label of
// their own get this one.
MUST_CHECK struct error *input_add(const char *path, enum label label, struct dataset *data);
