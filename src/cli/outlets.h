// The sinks of a supervisor, and the options by which `run` and `attach` choose them.
#pragma once
#include "report/live/monitor.h"

#include <argp.h>

struct outlets {
	struct hook_config hook;
	struct monitor_options monitor;
};

// For a parser whose first child input is a zeroed struct outlets.
extern const struct argp_child outlet_children[];

// The result is the caller's, and borrows the outlets.
sink_vec outlets_list_sinks(struct outlets *outlets, bool is_quiet);
