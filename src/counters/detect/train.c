#include "counters/detect/train.h"

#include "counters/detect/random.h"

#include <libsvm/svm.h>
#include <math.h>

#define LEAST_POWER 0.1
#define MOST_POWER 10.0
#define LEAST_RANGE 1e-12
#define LEAST_SPREAD 0.05
#define NEAR_SHARE 0.05 // Of all pairs of windows.
#define LEAST_DISTANCE 0.01
// Scores that differ only by rounding must fall on one side of the threshold.
#define THRESHOLD_MARGIN 1e-9

enum {
	FEWEST_WINDOWS = 10,
	// An SVM's cost grows with the square of this, and its quality hardly at all.
	MOST_FITTED = 8000,
	MOST_FITTED_FEATURES = 1 << 20,
	MOST_HELD_OUT = 100000,
	MOST_FOR_TRANSFORMS = 200000,
	HELD_OUT_ONE_IN = 3,
	STRETCHES = 9,
	SURVEYED_PAIRS = 4000,
	KERNEL_CACHE_MB = 100,
};

// Keeps a random choice of them, if there are too many.
static void subsample(window_vec *windows, size_t most)
{
	uint64_t random = 0;
	for (size_t i = 0; windows->count > most && i < most; i++) {
		struct window *other =
			&windows->items[i + random_below(&random, windows->count - i)];
		struct window chosen = *other;
		*other = windows->items[i];
		windows->items[i] = chosen;
	}
	windows->count = MIN(windows->count, most);
}

static bool was_counted(const struct dataset *data, const bool *is_chosen, size_t event)
{
	VEC_EACH(series, &data->series)
		for (size_t row = 0; is_chosen[series->run] && row < series->times_s.count; row++)
			if (!isnan(dataset_row(data, series, row)[event]))
				return true;
	return false;
}

static struct error *choose_events(struct dataset *data, const bool *is_chosen, struct model *model)
{
	model->origin = origin_without_events(&data->origin);
	struct error *err = NULL;
	for (size_t i = 0; !err && i < dataset_width(data); i++) {
		bool is_useful =
			data->origin.trust[i] != TRUST_DEAD && was_counted(data, is_chosen, i);
		err = origin_add(is_useful ? &model->origin : &model->left_out,
				 data->origin.events.items[i], data->origin.trust[i],
				 data->origin.noise[i]);
	}
	return err ?: dataset_conform(data, &model->origin, &model->left_out);
}

static size_t hold_out_runs(const struct dataset *data, const window_vec *all, window_vec *fitted,
			    window_vec *held)
{
	AUTO_FREE size_t *numbers = xcalloc(data->runs.count, sizeof(size_t));
	size_t runs = 0;
	VEC_EACH(window, all) {
		size_t *number = &numbers[window_run(data, *window)];
		*number = *number ?: ++runs;
		vec_push(*number % HELD_OUT_ONE_IN ? fitted : held, *window);
	}
	return runs / HELD_OUT_ONE_IN;
}

// Neighbouring windows share samples, so one that spans two stretches goes to neither side.
static void hold_out_stretches(const struct dataset *data, const window_vec *all, unsigned length,
			       window_vec *fitted, window_vec *held)
{
	fitted->count = held->count = 0;
	VEC_EACH(window, all) {
		size_t samples = data->series.items[window->series].times_s.count;
		size_t stretch = MAX(samples / STRETCHES, 4 * (size_t)length);
		size_t number = window->start / stretch;
		// Each series starts at another turn, or none of a short thread would be held out.
		bool is_held = (number + window->series) % HELD_OUT_ONE_IN == 1;
		if (number == (window->start + length - 1) / stretch)
			vec_push(is_held ? held : fitted, *window);
	}
}

static struct transform fit_transform(number_vec *counts)
{
	struct transform out = { .median = numbers_median(counts), .power = 1 };
	out.least = counts->items[0];
	// An event that never varied still needs a scale, on which any real change is large.
	out.range = *vec_last(counts) - out.least;
	if (out.range < LEAST_RANGE)
		out.range = fmax(out.least / 100, 1);
	double middle = (out.median - out.least) / out.range, squares = 0;
	if (middle > 0 && middle < 1)
		out.power = fmin(fmax(log(0.5) / log(middle), LEAST_POWER), MOST_POWER);
	double centre = transform_apply(&out, out.median);
	VEC_EACH(count, counts)
		squares += pow(transform_apply(&out, *count) - centre, 2);
	out.spread = fmax(sqrt(squares / (double)counts->count), LEAST_SPREAD);
	return out;
}

static void fit_transforms(const struct dataset *data, const window_vec *windows,
			   struct model *model)
{
	for (size_t event = 0; event < dataset_width(data); event++) {
		AUTO_VEC number_vec counts = { 0 };
		VEC_EACH(window, windows)
			vec_push(&counts, window_counts(data, *window)[event]);
		model->transforms[event] = fit_transform(&counts);
	}
}

// The kernel reaches as far as near windows lie apart. A width taken from the variance of all of
// them would follow a program's start-up, and blur any change in its steady state.
static double choose_gamma(struct svm_node *const *rows, size_t count, size_t width)
{
	AUTO_VEC number_vec squares = { 0 };
	double *square = vec_extend(&squares, SURVEYED_PAIRS);
	uint64_t random = 0;
	for (size_t pair = 0; count && pair < SURVEYED_PAIRS; pair++) {
		size_t a = random_below(&random, count);
		size_t b = (a + 1 + random_below(&random, MAX(count - 1, 1))) % count;
		for (size_t i = 0; i < width; i++)
			square[pair] += pow(rows[a][i].value - rows[b][i].value, 2);
	}
	numbers_sort(&squares);
	return 1 / fmax(square[(size_t)(NEAR_SHARE * SURVEYED_PAIRS)],
			LEAST_DISTANCE * LEAST_DISTANCE * (double)width);
}

static void discard_progress(const char *progress)
{
}

static struct error *fit_svm(const struct dataset *data, const window_vec *windows, double nu,
			     struct model *model)
{
	size_t width = model_features(model), count = windows->count;
	AUTO_FREE struct svm_node *nodes = xcalloc(count * (width + 1), sizeof(*nodes));
	AUTO_FREE struct svm_node **rows = xcalloc(count, sizeof(struct svm_node *));
	AUTO_FREE double *labels = xcalloc(count, sizeof(*labels));
	double features[MOST_FEATURES];
	for (size_t row = 0; row < count; row++) {
		rows[row] = nodes + row * (width + 1);
		model_transform(model, window_counts(data, windows->items[row]), features);
		for (size_t i = 0; i < width; i++)
			rows[row][i] = (struct svm_node){ (int)i + 1, features[i] };
		rows[row][width].index = -1;
	}
	model->gamma = choose_gamma(rows, count, width);

	struct svm_problem problem = { (int)count, labels, rows };
	struct svm_parameter parameters = { .svm_type = ONE_CLASS,
					    .kernel_type = RBF,
					    .gamma = model->gamma,
					    .nu = nu,
					    .cache_size = KERNEL_CACHE_MB,
					    .eps = 1e-3,
					    .shrinking = true };
	const char *problem_text = svm_check_parameter(&problem, &parameters);
	if (problem_text)
		return error_new("cannot train the SVM: %s", problem_text);
	svm_set_print_string_function(discard_progress); // It would print on standard output.
	// Its support vectors point into our nodes, and so are copied.
	struct svm_model *svm = svm_train(&problem, &parameters);
	for (int v = 0; v < svm->l; v++) {
		vec_push(&model->weights, svm->sv_coef[0][v]);
		for (size_t i = 0; i < width; i++)
			vec_push(&model->vectors, svm->SV[v][i].value);
	}
	model->rho = svm->rho[0];
	svm_free_and_destroy_model(&svm);
	return NULL;
}

// Of n held-out scores, a new healthy one exceeds the k-th highest with a chance of k / (n + 1).
static void set_threshold(const struct dataset *data, const window_vec *held, double wanted,
			  struct model *model)
{
	AUTO_VEC number_vec scores = { 0 };
	double *score = vec_extend(&scores, held->count);
	for (size_t i = 0; i < held->count; i++)
		score[i] = model_score(model, window_counts(data, held->items[i]));
	numbers_sort(&scores);
	double places = (double)scores.count + 1;
	size_t rank = MAX((size_t)(wanted * places), 1);
	model->threshold = score[scores.count - rank] + THRESHOLD_MARGIN;
	model->false_alarms = fmax(wanted, 1 / places);
}

struct error *train_model(struct dataset *data, const bool *is_chosen,
			  const struct training_settings *settings, struct model **out,
			  struct training_report *report)
{
	AUTO(model_free) struct model *model = xcalloc(1, sizeof(*model));
	model->window = settings->window;
	struct error *err = choose_events(data, is_chosen, model);
	if (err)
		return err;
	size_t features = model_features(model);
	if (!features)
		return error_new("none of the events was ever counted");
	if (features > MOST_FEATURES)
		return error_hint(
			error_new("a window would hold more than %d counts", MOST_FEATURES),
			"Choose a shorter --window.");
	AUTO_VEC window_vec all = dataset_windows(data, is_chosen, model->window);
	AUTO_VEC window_vec fitted = { 0 }, held = { 0 };
	*report = (struct training_report){ .windows = all.count };
	report->held_out_runs = hold_out_runs(data, &all, &fitted, &held);
	for (size_t run = 0; run < data->runs.count; run++)
		report->runs += is_chosen[run];
	if (MIN(fitted.count, held.count) < FEWEST_WINDOWS) {
		hold_out_stretches(data, &all, model->window, &fitted, &held);
		report->held_out_runs = 0;
	}
	if (MIN(fitted.count, held.count) < FEWEST_WINDOWS)
		return error_hint(
			error_new(
				"there are too few healthy samples: %zu window%s of %u without a missing count",
				all.count, text_plural(all.count), model->window),
			"Record for longer, or sample more often. Some hundreds are needed.");
	subsample(&fitted, MOST_FOR_TRANSFORMS);
	fit_transforms(data, &fitted, model);
	subsample(&fitted, MIN(MOST_FITTED, MOST_FITTED_FEATURES / features));
	err = fit_svm(data, &fitted, settings->nu, model);
	if (err)
		return err;
	subsample(&held, MOST_HELD_OUT);
	set_threshold(data, &held, settings->false_alarms, model);
	report->fitted = fitted.count;
	report->held_out = held.count;
	*out = take(&model);
	return NULL;
}
