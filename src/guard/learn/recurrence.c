#include "guard/learn/recurrence.h"

#include "guard/learn/timing.h"

enum {
	FEWEST_RECURRENCES = 5,
	DOUBLING = 4, // Buckets.
	// A median stands for the type once it is of this many traced units.
	ENOUGH_TRACED = 12,
	MEDIAN_MARGIN = 8,
};

bool recurrence_note(struct recurrence *recurrence, const uint64_t counts[BUCKET_COUNT])
{
	unsigned end = BUCKET_COUNT;
	while (end && counts[end - 1] == recurrence->counts[end - 1])
		end--;
	if (!end)
		return false;
	recurrence->peaks[end - 1]++;
	recurrence->slices++;
	memcpy(recurrence->counts, counts, sizeof(recurrence->counts));
	return true;
}

bool recurrence_is_known(const struct recurrence *recurrence)
{
	return recurrence->slices >= FEWEST_RECURRENCES;
}

const struct profile_type *recurrence_find_undertimed(const struct profile *profile,
						      const struct recurrence *recurrences)
{
	for (size_t i = 0; i < profile->types.count; i++)
		if (!recurrence_is_known(&recurrences[i]))
			return &profile->types.items[i];
	return NULL;
}

uint32_t recurrence_many_slices(const struct recurrence *recurrence)
{
	return MAX(FEWEST_RECURRENCES, recurrence->slices / 5);
}

struct timing recurrence_usual_timing(const struct recurrence *recurrence, uint32_t slices,
				      double ticks_per_ns, int64_t floor_ns)
{
	unsigned bucket = BUCKET_COUNT;
	for (uint32_t reached = 0; reached < slices;)
		reached += recurrence->peaks[--bucket];
	uint64_t usual[BUCKET_COUNT] = { 0 };
	memcpy(usual, recurrence->counts,
	       MIN(bucket + 1 + DOUBLING, BUCKET_COUNT) * sizeof(*usual));
	return timing_of(usual, ticks_per_ns, floor_ns);
}

void recurrence_set_timings(struct profile *profile, const struct recurrence *recurrences,
			    double ticks_per_ns)
{
	bool known[MAX_TYPES];
	for (size_t i = 0; i < profile->types.count; i++)
		if ((known[i] = recurrence_is_known(&recurrences[i])))
			profile->types.items[i].timing = recurrence_usual_timing(
				&recurrences[i], recurrence_many_slices(&recurrences[i]),
				ticks_per_ns, profile->floor_ns);
	// A type that hardly came back may be nothing but a stall with a shape of its own.
	VEC_EACH(type, &profile->types) {
		if (known[type - profile->types.items])
			continue;
		struct timing *traced = &type->timing;
		int64_t limit_ns = profile_median_threshold_ns(profile, type->loop, known);
		if (traced->samples >= ENOUGH_TRACED)
			limit_ns = MAX(limit_ns, MEDIAN_MARGIN * traced->median_ns);
		traced->threshold_ns = MIN(traced->threshold_ns, limit_ns);
		traced->basis = BASIS_FEW;
	}
	// So brief a trace can miss a kind of request that is slow, and yet keeps coming.
	for (uint32_t i = 0; i < profile->loops.count; i++) {
		const struct recurrence *untyped = &recurrences[profile->types.count + i];
		if (!recurrence_is_known(untyped) || profile->loops.items[i].rule.follows_requests)
			continue;
		struct timing usual = recurrence_usual_timing(
			untyped, recurrence_many_slices(untyped), ticks_per_ns, profile->floor_ns);
		if (usual.threshold_ns > profile_untyped_threshold_ns(profile, i))
			profile->loops.items[i].untyped_threshold_ns = usual.threshold_ns;
	}
}
