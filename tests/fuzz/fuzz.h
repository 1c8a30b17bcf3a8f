// What the fuzz targets share.
#pragma once
#include "base/error.h"

#include <stdio.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

// A broken promise is a finding, as a crash is.
#define PROMISE(condition) \
	((condition) ? (void)0 : (fprintf(stderr, "broken promise: %s\n", #condition), abort()))
