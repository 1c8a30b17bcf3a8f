// From a type's latency histogram to its threshold.
#pragma once
#include "guard/link/histograms.h"
#include "model/profile/profile.h"

// The threshold is at least the floor, and is just that if there are no samples.
struct timing timing_of(const uint64_t counts[BUCKET_COUNT], double ticks_per_ns, int64_t floor_ns);
// Prefers what was measured with only the guards in place, if there is enough of it.
struct timing timing_choose(struct timing guarded, struct timing traced);

// For load that is known to be healthy, so that every unit counts. For any other, see recurrence.h.
// A type that more units would help, or NULL. The types must still have their traced timings.
const struct profile_type *timing_find_undertimed(const struct profile *profile,
						  const struct histograms *histograms);
void timing_set_timings(struct profile *profile, const struct histograms *histograms,
			double ticks_per_ns);

// Once the types have their thresholds: sets their histograms, and each loop's count of untyped
// units and longest backlog.
void timing_set_latencies(struct profile *profile, const struct histograms *histograms,
			  const struct shmem *shmem);
// Lowers every threshold that is above the user's ceiling, for types that were too slow in
// training already. A ceiling of 0 changes nothing.
void timing_apply_ceiling(struct profile *profile, int64_t ceiling_ns);
