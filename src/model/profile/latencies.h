// A histogram of units' times. Its buckets are in nanoseconds, so that those of machines with
// different clocks can be mixed, and they may then overlap.
#pragma once
#include "abi/histogram.h"
#include "base/vec.h"

struct latency_bucket {
	int64_t from_ns, to_ns; // 0 < from_ns < to_ns
	uint64_t count;
};

typedef VEC(struct latency_bucket) latency_vec;

#define LONGEST_LATENCY_NS (INT64_C(1) << 50)
#define MOST_IN_BUCKET (UINT64_C(1) << 44)

// Replaces the histogram with the agent's counts.
void latencies_set(latency_vec *latencies, const uint64_t counts[BUCKET_COUNT],
		   double ticks_per_ns);
// False, and adds nothing, if no histogram could hold such a bucket.
bool latencies_add(latency_vec *latencies, struct latency_bucket bucket);
uint64_t latencies_total(const latency_vec *latencies);
// As if each bucket's units were spread evenly. There must be some units.
double latencies_share_below(const latency_vec *latencies, double ns);
double latencies_quantile_ns(const latency_vec *latencies, double share);

char *latencies_format(const latency_vec *latencies); // The result is the caller's.
bool latencies_parse(const char *text, latency_vec *latencies);
