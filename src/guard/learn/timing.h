// From a type's latency histogram to its threshold.
#pragma once
#include "guard/link/histograms.h"
#include "model/profile/profile.h"

// The threshold is at least the floor, and is just that if there are no samples.
struct timing timing_of(const uint64_t counts[BUCKET_COUNT], double ticks_per_ns, int64_t floor_ns);
// Prefers what was measured with only the guards in place, if there is enough of it.
struct timing timing_choose(struct timing guarded, struct timing traced);
// Once the types have their thresholds: sets the longest backlog of each loop that has any.
void timing_measure_backlogs(struct profile *profile, const struct histograms *histograms,
			     const struct shmem *shmem);
