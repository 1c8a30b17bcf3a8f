// Reads samples from the output of `perf stat -I`, into an empty dataset.
#pragma once
#include "counters/detect/dataset.h"

#include <stdio.h>

MUST_CHECK struct error *input_read_intervals(FILE *stream, const char *name, struct dataset *data);
