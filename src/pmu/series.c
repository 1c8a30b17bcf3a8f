#include "pmu/series.h"

#include "base/statistics.h"
#include "pmu/reading.h"

#include <math.h>

void series_add(struct series *series, struct count_block *run)
{
	vec_push(&series->runs, *run);
	*run = count_block_new();
}

void series_clear(struct series *series)
{
	VEC_EACH(run, &series->runs)
		count_block_clear(run);
	vec_free(&series->runs);
}

static struct count *add_copy(struct count_block *block, const struct count *count)
{
	struct count *copy = vec_push(&block->counts, *count);
	copy->event = xstrdup(count->event);
	return copy;
}

static void summarise_event(const struct series *series, size_t index, struct count *summary)
{
	AUTO_VEC number_vec values = { 0 };
	double shares = 0;
	bool is_whole = true;
	VEC_EACH(run, &series->runs) {
		const struct count *count = &run->counts.items[index];
		shares += count->running_share;
		is_whole &= count->state == COUNT_WHOLE;
		if (!isnan(count->value))
			vec_push(&values, count->value);
	}
	if (!values.count)
		return;
	struct distribution known = distribution_of(values.items, values.count);
	summary->value = known.mean;
	summary->deviation = known.deviation;
	summary->running_share = shares / (double)series->runs.count;
	summary->state = is_whole ? COUNT_WHOLE : COUNT_SCALED;
}

struct count_block series_summarise(const struct series *series)
{
	struct count_block summary = count_block_new();
	const struct count_block *first = series->runs.items;
	summary.runs = series->runs.count;
	summary.elapsed_s = 0;
	VEC_EACH(run, &series->runs)
		summary.elapsed_s += run->elapsed_s / summary.runs;
	for (size_t i = 0; i < first->counts.count; i++)
		summarise_event(series, i, add_copy(&summary, &first->counts.items[i]));
	return summary;
}

// Two scaled totals rest on different guesses, and their difference could even be negative.
static struct reading unscale(const struct count *count)
{
	double running_ns = (double)count->enabled_ns * count->running_share;
	double value = isnan(count->value) ? 0 : count->value * count->running_share;
	return (struct reading){ llround(value), count->enabled_ns, llround(running_ns) };
}

static uint64_t growth(uint64_t before, uint64_t after)
{
	return after > before ? after - before : 0;
}

static void subtract(struct count *count, const struct count *earlier)
{
	if (count->state == COUNT_UNSUPPORTED || earlier->state == COUNT_UNSUPPORTED) {
		count->state = COUNT_UNSUPPORTED;
		count->value = NAN;
		return;
	}
	if (count->state == COUNT_WHOLE && earlier->state == COUNT_WHOLE) {
		count->value -= earlier->value;
		return;
	}
	struct reading before = unscale(earlier), after = unscale(count);
	reading_estimate(&(struct reading){ growth(before.value, after.value),
					    growth(before.enabled_ns, after.enabled_ns),
					    growth(before.running_ns, after.running_ns) },
			 1, count);
}

struct count_block series_interval(const struct count_block *before,
				   const struct count_block *after)
{
	struct count_block interval = count_block_new();
	interval.interval_end_s = after->elapsed_s;
	interval.elapsed_s = after->elapsed_s - (before->counts.count ? before->elapsed_s : 0);
	for (size_t i = 0; i < after->counts.count; i++) {
		struct count *count = add_copy(&interval, &after->counts.items[i]);
		if (i < before->counts.count)
			subtract(count, &before->counts.items[i]);
	}
	return interval;
}
