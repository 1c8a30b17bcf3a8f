#include "counters/detect/dataset.h"

#include "base/statistics.h"

#include <math.h>

void dataset_clear(struct dataset *data)
{
	origin_clear(&data->origin);
	VEC_EACH(run, &data->runs) {
		free(run->name);
		free(run->program);
	}
	VEC_EACH(series, &data->series) {
		vec_free(&series->times_s);
		vec_free(&series->counts);
	}
	vec_free(&data->runs);
	vec_free(&data->series);
	data->cells = 0;
}

size_t dataset_add_run(struct dataset *data, const char *name, const char *program,
		       enum label label)
{
	vec_push(&data->runs, { xstrdup(name), xstrdup(program), label });
	return data->runs.count - 1;
}

static struct error *check_size(size_t cells, size_t series)
{
	if (cells <= MOST_CELLS && series <= MOST_THREADS)
		return NULL;
	return error_hint(error_new("there are more than %s counts or %s threads and runs",
				    COUNT(MOST_CELLS), COUNT(MOST_THREADS)),
			  "Give fewer or shorter files.");
}

struct error *dataset_add_sample(struct dataset *data, size_t series, double time_s,
				 const double *counts)
{
	struct sample_series *to = &data->series.items[series];
	vec_push(&to->times_s, time_s);
	float *row = vec_extend(&to->counts, dataset_width(data));
	for (size_t i = 0; i < dataset_width(data); i++) {
		if (counts[i] < 0 || counts[i] > 1e30)
			return error_hint(error_new("%g cannot be a count of %s", counts[i],
						    data->origin.events.items[i]),
					  "Leave the cell empty if the count is missing.");
		row[i] = (float)counts[i];
	}
	data->cells += dataset_width(data);
	return check_size(data->cells, data->series.count);
}

static struct error *check_events(const struct origin *given, const struct origin *wanted,
				  const struct origin *spare)
{
	const char *lacking = NULL, *extra = NULL;
	VEC_EACH(event, &wanted->events)
		if (!lacking && origin_find(given, *event) < 0)
			lacking = *event;
	VEC_EACH(event, &given->events)
		if (!extra && origin_find(wanted, *event) < 0 &&
		    !(spare && origin_find(spare, *event) >= 0))
			extra = *event;
	if (lacking && extra)
		return error_new("it has other events: it lacks %s, and has %s", lacking, extra);
	if (lacking || extra)
		return error_new("it has other events: it %s %s", lacking ? "lacks" : "also has",
				 lacking ?: extra);
	return NULL;
}

struct error *dataset_conform(struct dataset *data, const struct origin *wanted,
			      const struct origin *spare)
{
	struct error *err = check_events(&data->origin, wanted, spare);
	struct error *other = origin_check(wanted, &data->origin);
	if (err && other) {
		err = error_wrap(err, "%s, and also", other->message);
		error_free(take(&other));
	}
	if (err || other)
		return err ?: other;
	struct origin origin = origin_without_events(wanted);
	// Keep what either one states. Otherwise, after a table that states nothing, files of
	// different sources or periods could be mixed.
	if (!origin.is_source_known) {
		origin.is_source_known = data->origin.is_source_known;
		origin.source = data->origin.source;
	}
	if (isnan(origin.period))
		origin.period = data->origin.period;
	size_t width = wanted->events.count, from[MOST_EVENTS];
	for (size_t i = 0; i < width; i++) {
		from[i] = origin_find(&data->origin, wanted->events.items[i]);
		vec_push(&origin.events, xstrdup(wanted->events.items[i]));
		origin.trust[i] = MAX(wanted->trust[i], data->origin.trust[from[i]]);
		struct noise noise = data->origin.noise[from[i]];
		origin.noise[i] = (struct noise){ fmax(wanted->noise[i].share, noise.share),
						  fmax(wanted->noise[i].least, noise.least) };
	}
	VEC_EACH(series, &data->series) {
		for (size_t row = 0; row < series->times_s.count; row++) {
			float counts[MOST_EVENTS];
			for (size_t i = 0; i < width; i++)
				counts[i] = dataset_row(data, series, row)[from[i]];
			memcpy(series->counts.items + row * width, counts, width * sizeof(float));
		}
		series->counts.count = series->times_s.count * width;
	}
	origin_clear(&data->origin);
	data->origin = origin;
	return NULL;
}

struct error *dataset_merge(struct dataset *to, struct dataset *from)
{
	struct error *err = dataset_width(to) ? dataset_conform(from, &to->origin, NULL) : NULL;
	if (err)
		return err;
	origin_clear(&to->origin);
	to->origin = from->origin;
	from->origin = (struct origin){ 0 };
	VEC_EACH(series, &from->series)
		vec_push(&to->series, *series)->run += to->runs.count;
	VEC_EACH(run, &from->runs)
		vec_push(&to->runs, *run);
	from->series.count = from->runs.count = 0;
	to->cells += from->cells;
	return check_size(to->cells, to->series.count);
}

window_vec dataset_windows(const struct dataset *data, const bool *is_chosen, unsigned length)
{
	window_vec windows = { 0 };
	VEC_EACH(series, &data->series) {
		size_t whole_rows = 0;
		for (size_t row = 0; is_chosen[series->run] && row < series->times_s.count; row++) {
			whole_rows++;
			for (size_t i = 0; i < dataset_width(data); i++)
				if (isnan(dataset_row(data, series, row)[i]))
					whole_rows = 0;
			if (whole_rows >= length)
				vec_push(&windows, { (uint32_t)(series - data->series.items),
						     (uint32_t)(row + 1 - length) });
		}
	}
	return windows;
}

double dataset_usual_interval(const struct dataset *data)
{
	enum { SURVEYED_INTERVALS = 1000 };
	AUTO_VEC number_vec gaps = { 0 };
	VEC_EACH(series, &data->series) {
		const double *times = series->times_s.items;
		// The last gap ends with the program, and may be short.
		for (size_t i = 1; i + 1 < series->times_s.count; i++)
			if (times[i] > times[i - 1] && gaps.count < SURVEYED_INTERVALS)
				vec_push(&gaps, times[i] - times[i - 1]);
	}
	double usual = numbers_median(&gaps);
	return isfinite(usual) ? usual : NAN;
}
