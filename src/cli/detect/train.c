#include "base/file.h"
#include "base/notice.h"
#include "cli/detect/detect.h"
#include "cli/detect/training.h"
#include "cli/option.h"
#include "cli/output.h"
#include "counters/detect/input.h"
#include "counters/detect/model_file.h"

struct train_choices {
	struct shared_choices shared;
	const char *output_path;
	struct training_settings settings;
};

static const struct argp_option options[] = {
	{ "output", 'o', "MODEL", 0, "Write the model here" },
	QUIET_OPTION,
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct train_choices *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->settings;
		return 0;
	case 'o':
		chosen->output_path = option_output_file(state, value);
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name at least one file of healthy samples");
		return 0;
	case ARGP_KEY_END:
		if (!chosen->output_path)
			argp_error(state, "name the model to write, with -o");
		return 0;
	default:
		return option_parse_shared(key, value, state, &chosen->shared);
	}
}

static const struct argp parser = { options, parse_option, "-o MODEL FILE...",
				    "Learn what healthy counts look like.\v" SAMPLES_HELP,
				    (const struct argp_child[]){ { &training_argp }, { 0 } } };

static struct error *train(const struct train_choices *chosen)
{
	AUTO_DATASET struct dataset data = { 0 };
	struct error *err = output_check_replaceable(chosen->output_path, KIND_MODEL);
	for (char **path = chosen->shared.operands; !err && *path; path++) {
		err = output_check_apart(chosen->output_path, *path, "input");
		if (!err)
			err = input_add(*path, LABEL_HEALTHY, &data);
	}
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
	err = file_replace(chosen->output_path, text, strlen(text));
	if (err)
		return err;
	training_warn(model, &chosen->settings, &report);
	if (!chosen->shared.is_quiet)
		notice("wrote %s, from %s windows in %zu run%s: fitted to %s, and set on "
		       "%s others to flag %.2g%%",
		       chosen->output_path, COUNT(report.windows), report.runs,
		       text_plural(report.runs), COUNT(report.fitted), COUNT(report.held_out),
		       100 * model->false_alarms);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct train_choices chosen = { .settings = DEFAULT_TRAINING };
	command_parse(&detect_train_command, argc, argv, &chosen);
	return command_finish(train(&chosen));
}

const struct command detect_train_command = {
	.name = "train",
	.summary = "Learn a model from healthy samples",
	.argp = &parser,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
