#include "base/json.h"
#include "base/notice.h"
#include "cli/detect/detect.h"
#include "counters/detect/input.h"
#include "counters/detect/model_file.h"
#include "counters/explain/lines.h"
#include "report/anomalies.h"

#include <inttypes.h>
#include <math.h>

static struct {
	char **paths;
	const char *model_path;
	bool only_anomalous, as_json, is_quiet;
} chosen;

struct scoring {
	const struct model *model;
	uint64_t judged, anomalous, unjudged;
};

static void check_options(struct argp_state *state)
{
	if (!chosen.model_path)
		argp_error(state, "name the model, with -m");
}

static const struct option_row options[] = {
	MODEL_OPTION(&chosen.model_path),
	{ "anomalous", 'a', NULL, "Print only the anomalous windows",
	  .flag = &chosen.only_anomalous },
	FORMAT_OPTION(&chosen.as_json, "a line for each window"),
	QUIET_OPTION(&chosen.is_quiet),
	{ 0 },
};

struct scored_window {
	const struct dataset *data;
	const struct sample_series *series;
	size_t last; // The index of its last sample.
	double score;
	bool is_anomalous, is_within_noise;
	json_t *moved;
};

static void print_json(const struct scored_window *window)
{
	const struct sample_series *series = window->series;
	const char *source = origin_source_name(&window->data->origin);
	AUTO_JSON json_t *line =
		json_pack("{so so sI so ss? so so sb sO}", "run",
			  json_text(window->data->runs.items[series->run].name), "tid",
			  series->tid ? json_integer(series->tid) : json_null(), "sample",
			  (json_int_t)window->last + 1, "time_s",
			  json_number_or_null(series->times_s.items[window->last]), "source",
			  source, "score", json_number_or_null(window->score), "anomalous",
			  isnan(window->score) ? json_null() : json_boolean(window->is_anomalous),
			  "within_noise", window->is_within_noise, "moved", window->moved);
	json_print_line(line, stdout);
}

static void print_text(const struct scored_window *window)
{
	double time_s = window->series->times_s.items[window->last];
	printf("sample %-7zu", window->last + 1);
	if (!isnan(time_s))
		printf(" at %11.6f s", time_s);
	if (isnan(window->score)) {
		puts("  not judged: a count is missing");
		return;
	}
	printf("  score %7.3f", window->score);
	if (window->is_anomalous) {
		AUTO_FREE char *moves = anomaly_describe_moves(window->moved);
		AUTO_FREE char *printable = text_printable(moves);
		printf("  anomalous: %s", printable);
	}
	puts(window->is_within_noise ? "  within the audited noise" : "");
}

static void print_heading(const struct dataset *data, const struct sample_series *series)
{
	AUTO_FREE char *name = text_printable(data->runs.items[series->run].name);
	printf("# %s", name);
	if (series->tid)
		printf(", thread %" PRId64, series->tid);
	puts(data->origin.source == SOURCE_SIMULATED ? " (simulated)" : "");
}

static void score_series(struct scoring *scoring, const struct dataset *data,
			 const struct sample_series *series)
{
	const struct model *model = scoring->model;
	bool needs_heading = !chosen.as_json;
	for (size_t start = 0; start + model->window <= series->times_s.count; start++) {
		const float *counts = dataset_row(data, series, start);
		double score = model_score(model, counts);
		bool is_anomalous = model_flags(model, &data->origin, counts, score);
		if (isnan(score))
			scoring->unjudged++;
		else
			scoring->judged++;
		scoring->anomalous += is_anomalous;
		if (chosen.only_anomalous && !is_anomalous)
			continue;
		if (needs_heading)
			print_heading(data, series);
		needs_heading = false;
		AUTO_JSON json_t *moved =
			is_anomalous ? model_moves(model, &data->origin, counts) : json_array();
		struct scored_window window = {
			.data = data,
			.series = series,
			.last = start + model->window - 1,
			.score = score,
			.is_anomalous = is_anomalous,
			.is_within_noise = score > model->threshold && !is_anomalous,
			.moved = moved,
		};
		(chosen.as_json ? print_json : print_text)(&window);
	}
}

static struct error *score_file(struct scoring *scoring, const char *path)
{
	const struct model *model = scoring->model;
	AUTO_DATASET struct dataset data = { 0 };
	struct error *err = input_read(path, &data);
	if (err)
		return err;
	err = dataset_conform(&data, &model->origin, &model->left_out);
	if (err)
		return error_hint(
			error_wrap(err, "the model does not fit %s", lines_name_of(path)),
			"Collect as the model's training data was collected, or train another model.");
	origin_warn_of_untrusted(&data.origin);
	uint64_t judged_before = scoring->judged;
	VEC_EACH(series, &data.series)
		score_series(scoring, &data, series);
	if (scoring->judged > judged_before)
		return NULL;
	return error_hint(error_new("%s has no %u samples in a row without a missing count",
				    lines_name_of(path), model->window),
			  "Record for longer, or count fewer events at once.");
}

static int run(void)
{
	AUTO(model_free) struct model *model = NULL;
	struct error *err = model_load(chosen.model_path, &model);
	if (err)
		return command_finish(err);
	struct scoring scoring = { model };
	int status = EXIT_SUCCESS;
	for (char **path = chosen.paths; *path && !ferror(stdout); path++)
		status = command_finish(score_file(&scoring, *path)) ?: status;
	if (status != EXIT_SUCCESS)
		return status;
	if (!chosen.is_quiet)
		notice("%s of %s windows are anomalous (%.2g%% of healthy ones would be)",
		       COUNT(scoring.anomalous), COUNT(scoring.judged), 100 * model->false_alarms);
	if (scoring.unjudged)
		notice("%s windows lacked a count, and were not judged", COUNT(scoring.unjudged));
	return scoring.anomalous ? EXIT_FINDING : EXIT_SUCCESS;
}

const struct command detect_score_command = {
	.name = "score",
	.summary = "Apply a model to saved samples",
	.usage = "-m MODEL FILE...",
	.description = "Print a line for each window of samples, with its score: "
		       "higher is stranger.\v" SAMPLES_HELP,
	.options = { options, check_options },
	.operands = { .all = &chosen.paths,
		      .if_none = "name a file of samples, or - for standard input" },
	.exits = "Exits 1 if any window is anomalous, 0 if none is, and 2 on an error.",
	.run = run,
};
