#include "cli/audit/ranking.h"

#include "counters/audit/survey.h"

#include <math.h>

static struct distribution counts_under(const struct dataset *data, size_t event, enum label label)
{
	AUTO_VEC number_vec counts = { 0 };
	VEC_EACH(series, &data->series) {
		size_t rows =
			data->runs.items[series->run].label == label ? series->times_s.count : 0;
		for (size_t row = 0; row < rows; row++)
			if (!isnan(dataset_row(data, series, row)[event]))
				vec_push(&counts, dataset_row(data, series, row)[event]);
	}
	return distribution_of(counts.items, counts.count);
}

// The highest score first, and unknown ones last.
static int compare_separations(const void *a, const void *b)
{
	return COMPARE(fmax(((const struct separation *)b)->score, -1),
		       fmax(((const struct separation *)a)->score, -1));
}

struct error *ranking_make(const struct dataset *data, separation_vec *out)
{
	bool has[LABEL_ABNORMAL + 1] = { 0 };
	VEC_EACH(run, &data->runs)
		has[run->label] = true;
	if (has[LABEL_NONE])
		return error_new("some runs have no label");
	if (!has[LABEL_HEALTHY] || !has[LABEL_ABNORMAL])
		return error_new("all runs have the same label");
	const char *source = origin_source_name(&data->origin);
	for (size_t i = 0; i < dataset_width(data); i++) {
		struct distribution classes[] = { counts_under(data, i, LABEL_HEALTHY),
						  counts_under(data, i, LABEL_ABNORMAL) };
		vec_push(out, { data->origin.events.items[i], source, classes[0], classes[1],
				fisher_score(classes, LENGTH(classes)) });
	}
	vec_sort(out, compare_separations);
	return NULL;
}
