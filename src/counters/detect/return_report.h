// What `detect returns` prints: a line for each finding, and one for each rule at the end.
#pragma once
#include "counters/detect/return_watch.h"
#include "pmu/count.h"

#include <stdio.h>

struct return_finding {
	const struct return_rule *rule;
	const struct return_window *window;
	const struct sample *sample; // That of the window's last return.
	const char *frame;
	enum count_source source;
};

void return_report_finding(FILE *out, const struct return_finding *finding, bool as_json);
void return_report_summary(FILE *out, const struct return_watch *watch, enum count_source source,
			   int program_status, bool as_json);
