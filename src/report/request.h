// What `perfguard report` is asked for, and the choice of what to write in answer.
//
// Incidents flow from input/, which reads, names and filters them, into a format: text/ for people,
// or export/ for other programs. Beside this file lie the subjects that other commands print too.
#pragma once
#include "report/format.h"
#include "report/input/filter.h"

enum { RECORDING_UNASKED = 0, RECORDING_LAST = -1, RECORDING_ALL = -2 };

struct report_request {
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

// Opens every file before it writes anything. Of several, one that cannot be read is named on
// standard error, and is an error only once the report of the others is written.
MUST_CHECK struct error *report_write(const struct report_request *request, FILE *out);
