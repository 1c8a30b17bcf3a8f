// Adds up the latency histograms of every slot.
#pragma once
#include "guard/link/exchange.h"

struct tally {
	uint32_t seen[MAX_CLASSES][BUCKET_COUNT]; // The sums at the last collection. They wrap.
	uint64_t fresh[MAX_CLASSES][BUCKET_COUNT];
};

// Adds to `fresh` the units that have ended since the last call.
void tally_collect(struct tally *tally, const struct exchange *exchange);
