// Samples of counts over time, in memory, whatever kind of file they came from.
#pragma once
#include "counters/detect/origin.h"

enum {
	MOST_CELLS = 1 << 27,
	MOST_THREADS = 1 << 21,
};

enum label { LABEL_NONE, LABEL_HEALTHY, LABEL_ABNORMAL };

struct run {
	char *name;
	char *program; // NULL if it is not known.
	enum label label;
};

// The consecutive samples of one thread, or of all of a run.
struct sample_series {
	size_t run;
	int64_t tid;	     // Or 0.
	VEC(double) times_s; // Or NAN.
	VEC(float) counts;   // A row for each sample, with NAN for a count that is missing.
};

// A zeroed one is empty.
struct dataset {
	struct origin origin;
	VEC(struct run) runs;
	VEC(struct sample_series) series;
	size_t cells;
};

#define AUTO_DATASET CLEANUP(dataset_clear)
void dataset_clear(struct dataset *data);
size_t dataset_add_run(struct dataset *data, const char *name, const char *program,
		       enum label label);
MUST_CHECK struct error *dataset_add_sample(struct dataset *data, size_t series, double time_s,
					    const double *counts);
// Puts the columns in the order of `wanted`, and drops those that `spare`, which may be NULL,
// names. Fails if the events, the source or the period differ otherwise.
MUST_CHECK struct error *dataset_conform(struct dataset *data, const struct origin *wanted,
					 const struct origin *spare);
// Moves all runs of `from` into `to`. Unless that is empty, they must conform to it.
MUST_CHECK struct error *dataset_merge(struct dataset *to, struct dataset *from);

double dataset_usual_interval(const struct dataset *data); // In seconds, or NAN.

static inline size_t dataset_width(const struct dataset *data)
{
	return data->origin.events.count;
}

static inline const float *dataset_row(const struct dataset *data,
				       const struct sample_series *series, size_t row)
{
	return series->counts.items + row * dataset_width(data);
}

// A run of consecutive samples that the model judges together.
struct window {
	uint32_t series, start;
};

typedef VEC(struct window) window_vec;

static inline size_t window_run(const struct dataset *data, struct window window)
{
	return data->series.items[window.series].run;
}

// A row for each of its samples.
static inline const float *window_counts(const struct dataset *data, struct window window)
{
	return dataset_row(data, &data->series.items[window.series], window.start);
}

// Every window of the runs that are chosen, each a sample later than the last. None lacks a count.
window_vec dataset_windows(const struct dataset *data, const bool *is_chosen, unsigned length);
