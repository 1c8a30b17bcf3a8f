// The reports for people, other than the overview that text_format prints.
#pragma once
#include "report/input/inputs.h"

// One incident in full, as the worst of its group.
void detail_print(struct report *report, const struct incident *incident, uint32_t host_number);

enum detail {
	DETAIL_BRIEF,
	DETAIL_WHOLE,	 // With every frame and its offset.
	DETAIL_REDACTED, // Whole, but it names no peer and no file.
};

void detail_print_evidence(struct report *report, const struct incident *incident,
			   enum detail detail);

// One incident, for a bug report. Fails unless just one store has the one that the filter names.
MUST_CHECK struct error *bug_report_write(const struct report_options *options,
					  struct report *report);

// For someone whose filter matched nothing: the stores' times, types, causes, culprits and hosts.
void inventory_print(struct report *filtered, FILE *out);

// The instructions of a function, with the samples of each. `function` is a name, or a frame as
// reports write it. Every function that it fits is shown.
MUST_CHECK struct error *annotate_print(struct report *report, const recording_vec *recordings,
					const char *function);
