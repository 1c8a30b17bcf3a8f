// One incident, as text for a bug report.
#pragma once
#include "report/input/inputs.h"

// Fails unless just one store has the incident that the request's filter names.
MUST_CHECK struct error *bug_report_write(const struct report_request *request,
					  struct report *report, struct inputs *inputs);
