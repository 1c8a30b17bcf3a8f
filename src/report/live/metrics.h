// A supervisor's figures in Prometheus's text format. docs/fleet.md lists them.
#pragma once
#include "report/live/hook.h"
#include "report/live/snapshot.h"

// The result is the caller's.
char *metrics_format(const struct snapshot *snapshot, const struct shmem *shmem,
		     const struct stats *stats, const struct hook_config *hook);
