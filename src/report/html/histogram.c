#include "report/html/histogram.h"

#include <math.h>

static double step_of(int64_t ns)
{
	return STEPS_IN_DOUBLING * log2((double)MIN(MAX(ns, 1), LONGEST_LATENCY_NS));
}

// A bucket is shared among the steps that it covers, in whole units, so that a lone slow one stays
// one bar.
void histogram_add(struct histogram *histogram, struct latency_bucket bucket)
{
	double from = step_of(bucket.from_ns), to = step_of(bucket.to_ns), given = 0;
	for (int step = (int)from; from < to && step < to && bucket.count <= MOST_IN_BUCKET;
	     step++) {
		double due =
			round((double)bucket.count * (fmin(step + 1, to) - from) / (to - from));
		histogram->counts[step] += due - given;
		given = due;
	}
}

json_t *histogram_json(const struct histogram *histogram)
{
	int first = 0, end = STEP_COUNT;
	while (end && histogram->counts[end - 1] == 0)
		end--;
	while (first < end && histogram->counts[first] == 0)
		first++;
	json_t *counts = json_array();
	for (int step = first; step < end; step++)
		json_array_append_new(counts, json_real(histogram->counts[step]));
	return json_pack("[io]", first, counts);
}
