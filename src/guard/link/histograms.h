// Adds up the latency histograms of every slot.
#pragma once
#include "guard/link/shmem.h"

struct histograms {
	uint32_t last_sums[MAX_CLASSES][BUCKET_COUNT]; // At the last collection. They wrap.
	uint64_t counts[MAX_CLASSES][BUCKET_COUNT];
};

// Adds to `counts` the units that have ended since the last call.
void histograms_collect(struct histograms *histograms, const struct shmem *shmem);
uint64_t histogram_total(const uint64_t counts[BUCKET_COUNT]);
