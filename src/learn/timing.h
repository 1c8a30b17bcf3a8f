// From a type's latency histogram to its threshold.
#pragma once
#include "abi/histogram.h"
#include "profile/profile.h"

struct timing timing_of(const uint64_t counts[BUCKET_COUNT], double ticks_per_ns, int64_t floor_ns);
// Prefers what was measured with only the guards in place, if there is enough of it.
struct timing timing_choose(struct timing guarded, struct timing traced);
