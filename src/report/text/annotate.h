// The instructions of a function, with the samples of each.
#pragma once
#include "report/format.h"

// `function` is a name, or a frame as reports write it. Every function that it fits is shown.
MUST_CHECK struct error *annotate_print(struct report *report, const recording_vec *recordings,
					const char *function);
