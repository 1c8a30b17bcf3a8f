// What `perfguard report` is asked for.
#pragma once
#include "report/format.h"
#include "report/input/filter.h"

enum { RECORDING_UNASKED = 0, RECORDING_LAST = -1, RECORDING_ALL = -2 };

struct report_options {
	const struct format *format;
	char *const *paths; // Of stores and perf.data files.
	size_t path_count;
	struct filter filter;
	bool is_unredacted; // For the one incident that the filter names.
	int64_t recording;  // Its id, or one of the above.
	size_t top;
	bool wants_anomalies;			   // And nothing else.
	const char *debug_dir, *event, *annotated; // Any may be NULL.
};
