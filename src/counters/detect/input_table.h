// Reads samples from CSV with a column for each event.
#pragma once
#include "counters/detect/dataset.h"

#include <stdio.h>

// If the dataset already has its origin, the table must have those columns. `program` may be NULL.
MUST_CHECK struct error *input_read_table(FILE *stream, const char *name, const char *program,
					  struct dataset *data);
