#include "guard/learn/unit_kinds.h"

#include "guard/learn/recurrence.h"
#include "guard/learn/timing.h"

// Makes the buckets run from a microsecond up.
#define TICKS_PER_NS 0.25

enum {
	MOST_SAMPLES = 4096,
	// Shapes may be endless, so the rest of the room is for the slow kinds, and for `refine`.
	MOST_QUICK_KINDS = MOST_REQUEST_KINDS / 2,
	MOST_KINDS = MOST_REQUEST_KINDS * 3 / 4,
	FEWEST_QUICK_SAMPLES = 5,
	FEWEST_SLOW_SLICES = 3,
	FEWEST_HEALTHY_SLICES = 2,
	RARE_MARGIN = 4, // Over the median, for a kind that came too seldom to show more.
};

void unit_kinds_free(struct unit_kinds *kinds)
{
	VEC_EACH(kind, &kinds->seen)
		vec_free(&kind->samples);
	vec_free(&kinds->seen);
	map_free(&kinds->index_of_hash);
}

static void add_sample(struct unit_kinds *kinds, uint64_t hash, struct unit_sample sample,
		       size_t room)
{
	if (kinds->seen.count >= room && !map_get(&kinds->index_of_hash, hash))
		return;
	size_t index = map_intern(&kinds->index_of_hash, hash, &kinds->seen, { hash });
	struct kind_samples *kind = &kinds->seen.items[index];
	if (kind->samples.count == MOST_SAMPLES) {
		kind->samples.count /= 2;
		memcpy(kind->samples.items, kind->samples.items + kind->samples.count,
		       kind->samples.count * sizeof(sample));
	}
	vec_push(&kind->samples, sample);
}

void unit_kinds_add(struct unit_kinds *kinds, struct request_kind kind, uint32_t slice,
		    int64_t elapsed_ns, uint32_t weight)
{
	struct unit_sample sample = { slice,
				      bucket_of((uint64_t)((double)elapsed_ns * TICKS_PER_NS)),
				      MAX(weight, 1U) };
	size_t room = elapsed_ns < DEFAULT_FLOOR_NS ? MOST_QUICK_KINDS : MOST_KINDS;
	if (kind.own)
		add_sample(kinds, kind.family, sample, room);
	add_sample(kinds, kind.own ?: KIND_UNREAD, sample, room);
}

static struct recurrence replay(const struct kind_samples *kind, uint32_t first_slice)
{
	struct recurrence recurrence = { 0 };
	uint64_t counts[BUCKET_COUNT] = { 0 };
	VEC_EACH(sample, &kind->samples) {
		if (sample->slice >= first_slice)
			counts[sample->bucket] += sample->weight;
		if (sample == vec_last(&kind->samples) || sample[1].slice != sample->slice)
			recurrence_note(&recurrence, counts);
	}
	return recurrence;
}

// Its threshold is 0 if too little was seen, and then its family's serves.
static struct timing time_kind(const struct kind_samples *kind, int64_t lowest_ns, bool is_healthy)
{
	// A JIT's warm-up is slow and recurs, so the later half counts alone if it is enough.
	uint32_t middle = (kind->samples.items->slice + vec_last(&kind->samples)->slice) / 2;
	struct recurrence seen = replay(kind, middle);
	if (!recurrence_is_known(&seen))
		seen = replay(kind, 0);
	// Even in healthy load, a time that came once is a collection, or the machine's doing.
	uint32_t slices = is_healthy ? FEWEST_HEALTHY_SLICES : recurrence_many_slices(&seen);
	if (recurrence_is_known(&seen))
		return recurrence_usual_timing(&seen, slices, TICKS_PER_NS, lowest_ns);
	struct timing timing = timing_of(seen.counts, TICKS_PER_NS, lowest_ns);
	if (!is_healthy)
		timing.threshold_ns = MAX(RARE_MARGIN * timing.median_ns, lowest_ns);
	if (timing.threshold_ns == lowest_ns ? kind->samples.count < FEWEST_QUICK_SAMPLES
					     : !is_healthy && seen.slices < FEWEST_SLOW_SLICES)
		timing.threshold_ns = 0;
	return timing;
}

kind_vec unit_kinds_conclude(const struct unit_kinds *kinds, int64_t lowest_ns, bool is_healthy)
{
	kind_vec all = { 0 };
	VEC_EACH(kind, &kinds->seen) {
		struct timing timing = time_kind(kind, lowest_ns, is_healthy);
		if (timing.threshold_ns)
			vec_push(&all, { kind->hash, timing.median_ns, timing.threshold_ns });
	}
	vec_sort(&all, compare_u64);
	return all;
}
