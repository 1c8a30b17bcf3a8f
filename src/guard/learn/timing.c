#include "guard/learn/timing.h"

#include <math.h>

enum {
	ENOUGH_SAMPLES = 30,  // For a threshold to stand by itself.
	WANTED_SAMPLES = 100, // Of each common type, before the user is told to stop.
	RARE_ONE_IN = 50,
};

// The time of the sample with this rank, from 1, as if each bucket's samples were spread evenly.
static int64_t time_of_rank(const uint64_t counts[BUCKET_COUNT], uint64_t rank, double ticks_per_ns)
{
	unsigned bucket = 0;
	for (; bucket + 1 < BUCKET_COUNT && rank > counts[bucket]; bucket++)
		rank -= counts[bucket];
	double start = (double)bucket_start_ticks(bucket),
	       width = (double)bucket_start_ticks(bucket + 1) - start;
	return llround((start + width * ((double)rank - 0.5) / (double)MAX(counts[bucket], 1)) /
		       ticks_per_ns);
}

static int64_t round_up_to_two_digits(double ns)
{
	double step = pow(10, floor(log10(ns)) - 1);
	return llround(ceil(ns / step) * step);
}

// Latency has a long tail, so a mean and deviation say little. We take the slowest sample but for a
// few hiccups, and a margin that is wider the less of the tail we can have seen.
struct timing timing_of(const uint64_t counts[BUCKET_COUNT], double ticks_per_ns, int64_t floor_ns)
{
	uint64_t n = histogram_total(counts);
	struct timing timing = { n, .threshold_ns = floor_ns, .basis = BASIS_FEW };
	if (!n)
		return timing;
	timing.median_ns = time_of_rank(counts, (n + 1) / 2, ticks_per_ns);
	timing.p99_ns = time_of_rank(counts, n - n / 100, ticks_per_ns);
	timing.max_ns = time_of_rank(counts, n, ticks_per_ns);
	uint64_t hiccups = n < 100 ? 0 : 1 + n / 500;
	double margin = 2 + 6 / sqrt((double)n);
	int64_t limit = round_up_to_two_digits(
		margin * (double)time_of_rank(counts, n - hiccups, ticks_per_ns));
	timing.threshold_ns = MAX(limit, floor_ns);
	if (n >= ENOUGH_SAMPLES && limit <= floor_ns)
		timing.basis = BASIS_FLOOR;
	else if (n >= ENOUGH_SAMPLES)
		timing.basis =
			timing.p99_ns > 10 * timing.median_ns ? BASIS_VARIES : BASIS_MEASURED;
	return timing;
}

struct timing timing_choose(struct timing guarded, struct timing traced)
{
	if (!guarded.samples) {
		traced.basis = BASIS_TRACED;
		return traced;
	}
	if (guarded.samples < ENOUGH_SAMPLES && traced.samples > guarded.samples)
		guarded.threshold_ns = MAX(guarded.threshold_ns, traced.threshold_ns);
	return guarded;
}

void timing_set_timings(struct profile *profile, const struct histograms *histograms,
			double ticks_per_ns)
{
	VEC_EACH(type, &profile->types) {
		const uint64_t *counts = histograms->counts[type - profile->types.items];
		type->timing = timing_choose(timing_of(counts, ticks_per_ns, profile->floor_ns),
					     type->timing);
	}
}

// A type that was rare in the traces may never be timed often, and is not waited for.
const struct profile_type *timing_find_undertimed(const struct profile *profile,
						  const struct histograms *histograms)
{
	uint64_t traced = 0;
	VEC_EACH(type, &profile->types)
		traced += type->timing.samples;
	VEC_EACH(type, &profile->types)
		if (RARE_ONE_IN * type->timing.samples >= traced &&
		    histogram_total(histograms->counts[type - profile->types.items]) <
			    WANTED_SAMPLES)
			return type;
	return NULL;
}

static uint64_t count_stalls(const struct profile *profile, uint32_t loop,
			     const struct histograms *histograms, double ticks_per_ns)
{
	uint64_t stalls = 0;
	for (size_t i = 0; i < profile->types.count; i++) {
		const struct profile_type *type = &profile->types.items[i];
		unsigned first =
			bucket_of((uint64_t)((double)type->timing.threshold_ns * ticks_per_ns));
		for (unsigned bucket = first; type->loop == loop && bucket < BUCKET_COUNT; bucket++)
			stalls += histograms->counts[i][bucket];
	}
	return stalls;
}

void timing_set_latencies(struct profile *profile, const struct histograms *histograms,
			  const struct shmem *shmem)
{
	for (size_t i = 0; i < profile->types.count; i++)
		latencies_set(&profile->types.items[i].latencies, histograms->counts[i],
			      shmem->ticks_per_ns);
	const struct slots_header *header = shmem->slots.header;
	for (uint32_t loop = 0; loop < profile->loops.count; loop++) {
		profile->loops.items[loop].untyped_count =
			histogram_total(histograms->counts[profile->types.count + loop]);
		uint64_t counts[BUCKET_COUNT];
		for (unsigned i = 0; i < BUCKET_COUNT; i++)
			counts[i] = header->backlog_histograms[loop][i];
		uint64_t n = histogram_total(counts);
		// Each unit that stalled in training made one backlog long, and is not normal.
		uint64_t stalls = count_stalls(profile, loop, histograms, shmem->ticks_per_ns);
		// Nobody queues behind a thread that serves one client.
		if (n >= ENOUGH_SAMPLES + stalls && n > header->lone_backlogs[loop])
			profile->loops.items[loop].longest_backlog_ns = round_up_to_two_digits(
				(double)time_of_rank(counts, n - stalls, shmem->ticks_per_ns));
	}
}

void timing_apply_ceiling(struct profile *profile, int64_t ceiling_ns)
{
	if (!ceiling_ns)
		return;
	profile->floor_ns = MIN(profile->floor_ns, ceiling_ns);
	VEC_EACH(loop, &profile->loops)
		loop->untyped_threshold_ns = MIN(loop->untyped_threshold_ns, ceiling_ns);
	VEC_EACH(type, &profile->types)
		type->timing.threshold_ns = MIN(type->timing.threshold_ns, ceiling_ns);
	VEC_EACH(kind, &profile->unit_kinds)
		kind->threshold_ns = MIN(kind->threshold_ns, ceiling_ns);
}
