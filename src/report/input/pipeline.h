// The one way from stores to a format: read each incident, name its frames, filter it, and hand it
// over, or group it into a problem for a format that shows those.
#pragma once
#include "report/input/inputs.h"

// Returns how many incidents passed the filter. A store that fails is skipped from there on.
uint64_t pipeline_run(struct report *report, const struct filter *filter,
		      const struct format *format);
