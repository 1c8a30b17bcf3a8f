// Latency buckets over ticks: four to each doubling, from 256 ticks to about six minutes.
#pragma once
#include "base/macros.h"

enum { BUCKET_COUNT = 128 };

static inline unsigned bucket_of(uint64_t ticks)
{
	ticks = MAX(ticks, 256);
	unsigned top = 63 ^ __builtin_clzll(ticks);
	unsigned bucket = (top - 8) * 4 + (ticks >> (top - 2) & 3);
	return MIN(bucket, BUCKET_COUNT - 1);
}

// A bucket ends where the next one starts.
static inline uint64_t bucket_start_ticks(unsigned bucket)
{
	return (uint64_t)(4 + bucket % 4) << (bucket / 4 + 6);
}
