// Audits runs that were recorded elsewhere, from a table. It has either a row for each run of each
// event, under the headings "event" and "count", or a column for each event.
#pragma once
#include "base/csv.h"
#include "counters/audit/finding.h"

struct true_count {
	const char *name; // The event's, or any other cell that marks its rows.
	double count;
};

struct row_filter {
	const char *heading, *text;
};

// A heading that is NULL is looked for under its usual names.
struct recorded_request {
	VEC(struct true_count) truths;
	VEC(struct row_filter) filters;
	const char *machine_heading, *disturbance_headings[DISTURBANCES];
	// If there is a period, each row is a sample instead, by default of the first event.
	double period;
	const char *sampled_heading;
};

MUST_CHECK struct error *recorded_audit(struct csv *csv, const struct recorded_request *request,
					finding_vec *findings);
