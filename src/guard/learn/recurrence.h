// Tells a type's usual times from its stalls, where nobody vouches that the load was healthy. A
// time is usual only if it comes back: a stall, with all the units that it held up, ends at once.
#pragma once
#include "abi/histogram.h"
#include "model/profile/profile.h"

struct recurrence {
	uint64_t counts[BUCKET_COUNT]; // The units so far.
	uint32_t peaks[BUCKET_COUNT];  // How many slices of time had their slowest unit here.
	uint32_t slices;
};

// Ends a slice, given the histogram of all units up to now. Returns whether it had any.
bool recurrence_note(struct recurrence *recurrence, const uint64_t counts[BUCKET_COUNT]);
bool recurrence_is_known(const struct recurrence *recurrence); // It has had enough slices.
uint32_t
recurrence_many_slices(const struct recurrence *recurrence); // Enough to make a time usual.
// Leaves out the units that took over twice a time which that many slices reached. It must have had
// as many.
struct timing recurrence_usual_timing(const struct recurrence *recurrence, uint32_t slices,
				      double ticks_per_ns, int64_t floor_ns);
// These take one recurrence for each class. A type that too few slices have had, or NULL.
const struct profile_type *recurrence_find_undertimed(const struct profile *profile,
						      const struct recurrence *recurrences);
// Replaces the types' traced timings.
void recurrence_set_timings(struct profile *profile, const struct recurrence *recurrences,
			    double ticks_per_ns);
