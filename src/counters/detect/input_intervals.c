#include "counters/detect/input_intervals.h"

#include "counters/explain/hybrid.h"
#include "counters/explain/saved.h"

#include <math.h>

#define WHOLE_INTERVAL 0.9

static struct error *learn_events(const struct count_block *block, struct origin *origin)
{
	origin->is_source_known = true;
	origin->source = SOURCE_SOFTWARE;
	VEC_EACH(count, &block->counts) {
		if (count->source == SOURCE_HARDWARE && count->state != COUNT_UNSUPPORTED)
			origin->source = SOURCE_HARDWARE;
		AUTO_FREE char *name = text_printable(count->event);
		if (hybrid_is_part(block, count) || origin_find(origin, name) >= 0)
			continue;
		struct error *err = origin_add(origin, name, TRUST_UNAUDITED, (struct noise){ 0 });
		if (err)
			return err;
	}
	return NULL;
}

static bool has_new_event(const struct count_block *block, const struct origin *origin)
{
	VEC_EACH(count, &block->counts)
		if (!hybrid_is_part(block, count) && origin_find(origin, count->event) < 0)
			return true;
	return false;
}

static struct error *add_interval(const struct count_block *block, const char *name,
				  struct dataset *data)
{
	// A file that was cut by lines may start within an interval.
	if (data->cells == dataset_width(data) && has_new_event(block, &data->origin))
		dataset_clear(data);
	const struct sample_series *last = data->series.count ? vec_last(&data->series) : NULL;
	struct error *err = last ? NULL : learn_events(block, &data->origin);
	if (err)
		return err;
	if (!last || block->interval_end_s < *vec_last(&last->times_s)) {
		AUTO_FREE char *numbered = xasprintf("%s:%zu", name, data->runs.count + 1);
		vec_push(&data->series,
			 { dataset_add_run(data, last ? numbered : name, NULL, LABEL_NONE) });
	}
	double counts[MOST_EVENTS];
	for (size_t i = 0; i < MOST_EVENTS; i++)
		counts[i] = NAN;
	VEC_EACH(count, &block->counts) {
		if (hybrid_is_part(block, count))
			continue;
		AUTO_FREE char *event = text_printable(count->event);
		int column = origin_find(&data->origin, event);
		if (column < 0)
			return error_hint(
				error_new("it has other events: the earlier intervals lack %s",
					  event),
				"Keep recordings of different events in files of their own.");
		// In perf's own unit, as a table made from its output would have it.
		if (isnan(counts[column]))
			counts[column] = count->is_time ? count->value / NS_PER_MS : count->value;
	}
	return dataset_add_sample(data, data->series.count - 1, block->interval_end_s, counts);
}

// The last interval ends with the program, and its counts are low for that reason alone.
static void drop_partial_intervals(struct dataset *data)
{
	VEC_EACH(series, &data->series) {
		const double *last = vec_last(&series->times_s);
		if (series->times_s.count > 1 &&
		    last[0] - last[-1] < WHOLE_INTERVAL * data->origin.period) {
			series->times_s.count--;
			series->counts.count -= dataset_width(data);
		}
	}
}

struct error *input_read_intervals(FILE *stream, const char *name, struct dataset *data)
{
	AUTO_LINES struct lines lines = { stream, name };
	AUTO_BLOCK struct count_block block = count_block_new();
	struct error *err = NULL;
	while (!err && !(err = saved_next_block(&lines, &block)) && block.counts.count)
		if (!isnan(block.interval_end_s))
			err = lines_locate(&lines, add_interval(&block, name, data));
	if (err)
		return err;
	if (!data->series.count)
		return error_hint(error_new("%s has perf's totals, but no intervals", name),
				  "Record it with 'perf stat -I MILLISECONDS'.");
	data->origin.period = dataset_usual_interval(data);
	drop_partial_intervals(data);
	return NULL;
}
