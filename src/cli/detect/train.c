#include "base/file.h"
#include "base/notice.h"
#include "cli/detect/detect.h"
#include "cli/option.h"
#include "cli/output.h"
#include "detect/input.h"

enum { OPTION_FALSE_ALARMS = 0x7100, OPTION_NU };

static const struct argp_option training_options[] = {
	{ "false-alarms", OPTION_FALSE_ALARMS, "SHARE", 0,
	  "Flag this share of healthy windows, such as 0.001 or 0.1% (default: 1%)" },
	{ "window", 'w', "N", 0, "Judge N consecutive samples together (default: 4)" },
	{ "nu", OPTION_NU, "SHARE", 0, "The SVM's share of outliers (default: 5%)" },
	{ 0 },
};

static double parse_share(struct argp_state *state, const char *option, const char *text)
{
	char *end;
	double share = strtod(text, &end);
	if (*end == '%') {
		share /= 100;
		end++;
	}
	if (*end || !(share >= 1e-5 && share <= 0.5))
		argp_error(state, "%s takes a share from 0.001%% to 50%%, such as 0.01 or 1%%",
			   option);
	return share;
}

static error_t parse_training_option(int key, char *value, struct argp_state *state)
{
	struct training_settings *settings = state->input;
	switch (key) {
	case OPTION_FALSE_ALARMS:
		settings->false_alarms = parse_share(state, "--false-alarms", value);
		return 0;
	case OPTION_NU:
		settings->nu = parse_share(state, "--nu", value);
		return 0;
	case 'w':
		settings->window = option_whole(state, "--window", value, 1, LONGEST_WINDOW);
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

const struct argp training_argp = { training_options, parse_training_option };

void detect_warn_of_training(const struct model *model, const struct training_settings *settings,
			     const struct training_report *report)
{
	VEC_EACH(event, &model->left_out.events)
		notice("%s is left out: it was never counted, or the audit found it dead", *event);
	origin_warn_of_doubts(&model->origin);
	if (model->false_alarms > settings->false_alarms)
		notice("%zu held-out windows can promise only %.2g%% false alarms, not %g%%; record for longer",
		       report->held_out, 100 * model->false_alarms, 100 * settings->false_alarms);
	if (!report->held_out_runs)
		notice("the threshold rests on held-out stretches of the same runs; with three or more runs it rests on whole ones, and holds better");
}

struct options {
	const char *output;
	struct training_settings settings;
};

static const struct argp_option options[] = {
	{ "output", 'o', "MODEL", 0, "Write the model to this file" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->settings;
		return 0;
	case 'o':
		chosen->output = value;
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name at least one file of healthy samples");
		return 0;
	case ARGP_KEY_SUCCESS:
		if (!chosen->output)
			argp_error(state, "name the model to write with -o");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "-o MODEL FILE...",
	"Learn what healthy counts look like. A FILE is from 'detect collect', from 'perf stat -I', or CSV with a column for each event.",
	(const struct argp_child[]){ { &training_argp }, { 0 } }
};

static struct error *train(const struct options *chosen, char **paths, int count)
{
	AUTO_DATASET struct dataset data = { 0 };
	struct error *err = file_check_replaceable(chosen->output);
	for (int i = 0; !err && i < count; i++)
		err = output_check_apart(chosen->output, paths[i])
			      ?: input_add(paths[i], LABEL_HEALTHY, &data);
	if (err)
		return err;
	AUTO_FREE bool *is_healthy = xcalloc(data.runs.count, sizeof(bool));
	size_t others = 0;
	for (size_t run = 0; run < data.runs.count; run++) {
		is_healthy[run] = data.runs.items[run].label == LABEL_HEALTHY;
		others += !is_healthy[run];
	}
	if (others)
		notice("leaving out %zu run%s whose label is not a healthy one", others,
		       text_plural(others));

	AUTO(model_free) struct model *model = NULL;
	struct training_report report;
	err = train_model(&data, is_healthy, &chosen->settings, &model, &report);
	if (err)
		return error_wrap(err, "cannot train");
	AUTO_FREE char *text = model_format(model);
	err = file_replace(chosen->output, text, strlen(text));
	if (err)
		return err;
	detect_warn_of_training(model, &chosen->settings, &report);
	notice("wrote %s, from %s windows in %zu run%s: fitted to %s, and set on %s others to flag %.2g%%",
	       chosen->output, COUNT(report.windows), report.runs, text_plural(report.runs),
	       COUNT(report.fitted), COUNT(report.held_out), 100 * model->false_alarms);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct options chosen = { .settings = DEFAULT_TRAINING };
	int first;
	argp_parse(&parser, argc, argv, 0, &first, &chosen);
	return command_finish(train(&chosen, argv + first, argc - first));
}

const struct command detect_train_command = {
	.name = "train",
	.summary = "Learn a model from healthy samples",
	.usage_status = EXIT_ERROR,
	.run = run,
	.argp = &parser,
	.exits = EXITS_0_OR_2,
};
