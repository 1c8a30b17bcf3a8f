// Shows a supervisor's figures to scrapers and to `top`, from a thread of its own. Unless there are
// metrics to serve, that thread starts only when `top` first calls.
#pragma once
#include "report/live/hook.h"

struct monitor_options {
	const char *metrics_address;	// Or NULL.
	const struct hook_config *hook; // Whose results are among the metrics.
};

extern const struct sink_ops monitor_sink;
