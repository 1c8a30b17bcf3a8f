#include "base/file.h"
#include "base/notice.h"
#include "cli/detect/detect.h"
#include "cli/detect/training.h"
#include "cli/output.h"
#include "counters/detect/input.h"
#include "counters/detect/model_file.h"

static struct {
	char **paths;
	const char *output_path;
	bool is_quiet;
} chosen;

static void check_options(struct argp_state *state)
{
	if (!chosen.output_path)
		argp_error(state, "name the model to write, with -o");
}

static const struct option_row options[] = {
	{ "output", 'o', "MODEL", "Write the model here", .output_file = &chosen.output_path },
	QUIET_OPTION(&chosen.is_quiet),
	{ 0 },
};

static struct error *train(void)
{
	AUTO_DATASET struct dataset data = { 0 };
	struct error *err = output_check_replaceable(chosen.output_path, KIND_MODEL);
	for (char **path = chosen.paths; !err && *path; path++) {
		err = output_check_apart(chosen.output_path, *path, "input");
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
	err = train_model(&data, is_healthy, &chosen_training, &model, &report);
	if (err)
		return error_wrap(err, "cannot train");
	AUTO_FREE char *text = model_format(model);
	err = file_replace(chosen.output_path, text, strlen(text));
	if (err)
		return err;
	training_warn(model, &report);
	if (!chosen.is_quiet)
		notice("wrote %s, from %s windows in %zu run%s: fitted to %s, and set on "
		       "%s others to flag %.2g%%",
		       chosen.output_path, COUNT(report.windows), report.runs,
		       text_plural(report.runs), COUNT(report.fitted), COUNT(report.held_out),
		       100 * model->false_alarms);
	return NULL;
}

static int run(void)
{
	return command_finish(train());
}

const struct command detect_train_command = {
	.name = "train",
	.summary = "Learn a model from healthy samples",
	.usage = "-o MODEL FILE...",
	.description = "Learn what healthy counts look like.\v" SAMPLES_HELP,
	.options = { options, check_options, &training_options },
	.operands = { .all = &chosen.paths,
		      .if_none = "name at least one file of healthy samples" },
	.run = run,
};
