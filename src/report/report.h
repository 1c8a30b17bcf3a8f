// Chooses what `perfguard report` writes, from its options and from what the files hold.
//
// Incidents come through input/pipeline.h to a format: text/ and html/ for people, or export/ for
// other programs. Beside this file lie the subjects that other commands print too.
#pragma once
#include "report/options.h"

const struct format *report_format_named(const char *name); // Or NULL.

// Opens every file before it writes anything. Of several, one that cannot be read is named on
// standard error, and is an error only once the report of the others is written.
MUST_CHECK struct error *report_write(const struct report_options *options, FILE *out);
// Writes the incidents that pass the filter or, if none does, lists what there is to choose from.
void report_write_incidents(struct report *report, const struct filter *filter,
			    const struct format *format);
void report_free(struct report *report); // What it holds.
