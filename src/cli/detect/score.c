#include "base/notice.h"
#include "cli/detect/detect.h"
#include "cli/option.h"
#include "detect/input.h"
#include "explain/lines.h"
#include "explain/print.h"
#include "report/anomalies.h"

#include <inttypes.h>
#include <math.h>

struct scoring {
	const char *model_path;
	bool as_json, only_anomalous;
	struct model *model;
	uint64_t judged, anomalous, unjudged;
};

static const struct argp_option options[] = {
	{ "model", 'm', "MODEL", 0, "The file that 'detect train' wrote" },
	{ "anomalous", 'a', 0, 0, "Print only the anomalous windows" },
	{ "format", 'f', "FORMAT", 0, "text (the default) or json" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct scoring *scoring = state->input;
	switch (key) {
	case 'm':
		scoring->model_path = value;
		return 0;
	case 'a':
		scoring->only_anomalous = true;
		return 0;
	case 'f':
		scoring->as_json = option_is_json(state, value);
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name a file of samples, or - for standard input");
		return 0;
	case ARGP_KEY_SUCCESS:
		if (!scoring->model_path)
			argp_error(state, "name a model with -m");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "-m MODEL FILE...",
	"Print a line for each window of samples, with its score: higher is stranger. Exit 1 if any is anomalous."
};

static void print_window(const struct scoring *scoring, const struct dataset *data,
			 const struct series *series, size_t start, double score, bool is_anomalous)
{
	const struct model *model = scoring->model;
	bool is_within_noise = score > model->threshold && !is_anomalous;
	AUTO_JSON json_t *moved =
		is_anomalous ? model_moves(model, &data->origin, dataset_row(data, series, start))
			     : json_array();
	size_t last = start + model->window - 1;
	double time_s = series->times_s.items[last];
	if (scoring->as_json) {
		AUTO_JSON json_t *line = json_pack(
			"{so so sI so ss? so so sb sO}", "run",
			json_text(data->runs.items[series->run].name), "tid",
			series->tid ? json_integer(series->tid) : json_null(), "sample",
			(json_int_t)last + 1, "time_s", explain_json_number(time_s), "source",
			data->origin.is_source_known ? count_source_name(data->origin.source)
						     : NULL,
			"score", explain_json_number(score), "anomalous",
			isnan(score) ? json_null() : json_boolean(is_anomalous), "within_noise",
			is_within_noise, "moved", moved);
		explain_print_line(line, stdout);
		return;
	}
	printf("sample %-7zu", last + 1);
	if (!isnan(time_s))
		printf(" at %11.6f s", time_s);
	AUTO_FREE char *moves = anomaly_describe_moves(moved);
	if (isnan(score))
		puts("  not judged: a count is missing");
	else
		printf("  score %7.3f%s%s\n", score,
		       is_anomalous	 ? "  anomalous: "
		       : is_within_noise ? "  within the audited noise"
					 : "",
		       moves);
}

static void print_heading(const struct dataset *data, const struct series *series)
{
	AUTO_FREE char *name = text_printable(data->runs.items[series->run].name);
	printf("# %s", name);
	if (series->tid)
		printf(", thread %" PRId64, series->tid);
	puts(data->origin.is_source_known && data->origin.source == SOURCE_SIMULATED
		     ? " (simulated)"
		     : "");
}

static struct error *score_file(struct scoring *scoring, const char *path)
{
	const struct model *model = scoring->model;
	AUTO_DATASET struct dataset data = { 0 };
	struct error *err =
		input_read(path, &data) ?: detect_fit_to_model(&data, model, lines_name_of(path));
	if (err)
		return err;
	origin_warn_of_doubts(&data.origin);
	uint64_t judged_before = scoring->judged;
	VEC_EACH(series, &data.series) {
		bool needs_heading = !scoring->as_json;
		for (size_t start = 0; start + model->window <= series->times_s.count; start++) {
			const float *counts = dataset_row(&data, series, start);
			double score = model_score(model, counts);
			bool is_anomalous = model_flags(model, &data.origin, counts, score);
			++*(isnan(score) ? &scoring->unjudged : &scoring->judged);
			scoring->anomalous += is_anomalous;
			if (scoring->only_anomalous && !is_anomalous)
				continue;
			if (needs_heading)
				print_heading(&data, series);
			needs_heading = false;
			print_window(scoring, &data, series, start, score, is_anomalous);
		}
	}
	if (scoring->judged > judged_before)
		return NULL;
	return error_hint(error_new("%s has no %u samples in a row without a missing count",
				    lines_name_of(path), model->window),
			  "Record for longer, or count fewer events at once.");
}

static int run(int argc, char **argv)
{
	struct scoring scoring = { 0 };
	int first;
	argp_parse(&parser, argc, argv, 0, &first, &scoring);
	AUTO(model_free) struct model *model = NULL;
	struct error *err = model_load(scoring.model_path, &model);
	if (err)
		return command_finish(err);
	scoring.model = model;
	for (int i = first; !err && i < argc; i++)
		err = score_file(&scoring, argv[i]);
	if (command_finish(err) != EXIT_SUCCESS)
		return EXIT_ERROR;
	notice("%s of %s windows are anomalous (%.2g%% of healthy ones would be)",
	       COUNT(scoring.anomalous), COUNT(scoring.judged), 100 * model->false_alarms);
	if (scoring.unjudged)
		notice("%s more lack a count, and were not judged", COUNT(scoring.unjudged));
	return scoring.anomalous > 0;
}

const struct command detect_score_command = {
	.name = "score",
	.summary = "Apply a model to saved samples",
	.usage_status = EXIT_ERROR,
	.run = run,
	.argp = &parser,
	.exits = "Exits 1 if any window is anomalous, 0 if none is, and 2 on an error.",
};
