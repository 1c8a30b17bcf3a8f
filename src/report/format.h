// The forms that a report can take. Each is fed every incident, and then finishes.
#pragma once
#include "report/filter.h"
#include "report/hosts.h"
#include "report/namer.h"
#include "store/reader.h"
#include "store/recording.h"

#include <stdio.h>

struct report {
	FILE *out;
	bool is_coloured;
	struct namer namer;
	struct store_totals totals;
	struct hosts hosts;
	uint64_t filtered_out;
	struct origin origin; // Of the current incident.
	size_t store_number;  // Of the store being read, since ids are unique only within one.
	int64_t waits_for;    // The id of the incident that the current one waited for, or 0.
	size_t top;	      // How many hot functions to show, or 0 for the format's default.
	void *state;	      // The format's own.
};

// The escape code that starts or ends a style, or "" where there is no colour.
#define BOLD(report) ((report)->is_coloured ? "\033[1m" : "")
#define ALARMING(report) ((report)->is_coloured ? "\033[1;31m" : "")
#define PLAIN(report) ((report)->is_coloured ? "\033[0m" : "")

struct format {
	const char *name;
	void (*add)(struct report *report, struct incident **incident); // May take it.
	void (*finish)(struct report *report);				// May be NULL.
};

extern const struct format text_format, json_format, folded_format, svg_format, csv_format,
	pprof_format, trace_format;
void folded_print_recordings(struct report *report, const recording_vec *recordings);
void svg_print_recordings(struct report *report, const recording_vec *recordings);
void csv_print_recordings(struct report *report, const recording_vec *recordings);
void pprof_print_recordings(struct report *report, const recording_vec *recordings);

// A format of incidents, together with its way to print recordings.
struct report_form;
const struct report_form *report_form_named(const char *name); // Or NULL.

enum { RECORDING_UNASKED = 0, RECORDING_LAST = -1, RECORDING_ALL = -2 };

struct report_request {
	const struct report_form *form;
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
