#include "cli/detect/detect.h"

static const struct command *const parts[] = { &detect_collect_command,
					       &detect_train_command,
					       &detect_score_command,
					       &detect_watch_command,
					       &detect_eval_command,
					       &detect_returns_command,
					       NULL };

struct error *detect_fit_to_model(struct dataset *data, const struct model *model, const char *name)
{
	struct error *err = dataset_conform(data, &model->origin, &model->left_out);
	if (!err)
		return NULL;
	return error_hint(
		error_wrap(err, "the model does not fit %s", name),
		"Collect as the model's training data was collected, or train another model.");
}

static const struct argp parser = {
	.args_doc = "COMMAND [OPTION...] [ARGUMENT...]",
	.doc = "Learn a healthy program's counts, and tell when its behaviour changes. "
	       "This is a signal, not a security boundary.",
};

const struct command detect_command = {
	.name = "detect",
	.summary = "Tell when a program's counts become abnormal",
	.usage_status = EXIT_ERROR,
	.argp = &parser,
	.subcommands = parts,
};
