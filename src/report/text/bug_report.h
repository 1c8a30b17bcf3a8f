// One incident, as text for a bug report.
#pragma once
#include "report/input/inputs.h"

// Fails unless just one store has the incident that the options's filter names.
MUST_CHECK struct error *bug_report_write(const struct report_options *options,
					  struct report *report);
