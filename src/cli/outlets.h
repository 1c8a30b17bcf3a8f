// The sinks of a supervisor, and the options by which `run` and `attach` choose them.
#pragma once
#include "cli/option.h"
#include "report/live/monitor.h"

extern const struct option_table outlet_options;

sink_vec outlets_list_sinks(bool is_quiet); // The result is the caller's.
