// Drains the trace rings, slowly enough that memory stays bounded however long the load runs.
// A thread that gets ahead of it leaves spans out, so heavy load is sampled in bursts.
#pragma once
#include "guard/learn/traces.h"
#include "guard/link/shmem.h"

struct collector {
	struct shmem *shmem;
	struct traces *traces; // NULL once tracing is over: what still arrives is dropped.
	struct trace_reader *readers[MAX_RINGS];
	double allowance; // Records that may be read now.
	int64_t last_ns;
	uint32_t next_slot;
};

// Also frees the slots of threads that have gone. With `everything`, the pace is ignored.
void collector_run(struct collector *collector, bool everything);
bool collector_is_full(const struct collector *collector);
void collector_stop(struct collector *collector); // It lets go of the traces, but may still run.
