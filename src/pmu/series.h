// Blocks made of other blocks, which all have the same events in the same order.
#pragma once
#include "pmu/count.h"

// The mean and spread of several runs. A zeroed one is empty.
struct series {
	VEC(struct count_block) runs;
};

void series_add(struct series *series, struct count_block *run); // Takes what the run holds.
// There must be a run. An event's mean is of the runs in which it was counted.
struct count_block series_summarise(const struct series *series);
void series_clear(struct series *series);

// What was counted between two readings of the totals. The earlier may be empty.
struct count_block series_interval(const struct count_block *before,
				   const struct count_block *after);
