#include "cli/detect/detect.h"
#include "cli/detect/outcome.h"
#include "cli/detect/training.h"
#include "cli/option.h"
#include "counters/detect/input.h"

enum { OPTION_TRAIN = 256, OPTION_HEALTHY, OPTION_ABNORMAL, OPTION_SPLIT };

struct named_file {
	const char *path;
	int option; // That which it followed, or 0.
};

struct eval_choices {
	VEC(struct named_file) files;
	int list_option;
	enum outcome_split split;
	bool as_json;
	struct training_settings settings;
};

static const struct argp_option options[] = {
	{ "healthy", OPTION_HEALTHY, 0, 0, "The files that follow are of healthy runs" },
	{ "abnormal", OPTION_ABNORMAL, 0, 0, "The files that follow are of abnormal runs" },
	{ "train", OPTION_TRAIN, 0, 0,
	  "Train on the files that follow, and not on half of the healthy ones" },
	{ "split", OPTION_SPLIT, "run|program", 0,
	  "Halve the healthy data by run, or by program (the default if there are several). A split by row would flatter the model" },
	FORMAT_OPTION("the whole result on one line"),
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct eval_choices *chosen = state->input;
	switch (key) {
	case ARGP_KEY_INIT:
		state->child_inputs[0] = &chosen->settings;
		return 0;
	case OPTION_TRAIN:
	case OPTION_HEALTHY:
	case OPTION_ABNORMAL:
		chosen->list_option = key;
		return 0;
	case OPTION_SPLIT:
		option_check_choice(state, "--split", value);
		chosen->split = strcmp(value, "run") == 0 ? SPLIT_BY_RUN : SPLIT_BY_PROGRAM;
		return 0;
	case 'f':
		chosen->as_json = option_is_json(state, value);
		return 0;
	case ARGP_KEY_ARG:
		vec_push(&chosen->files, { value, chosen->list_option });
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name files of samples, after --healthy and after --abnormal");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option, "[--train FILE...] --healthy FILE... --abnormal FILE...\nFILE...",
	"Train on some healthy runs, and measure how well the model tells the "
	"others from abnormal ones.\v" SAMPLES_HELP
	" One that follows no option needs a column 'label'.",
	(const struct argp_child[]){ { &training_argp }, { 0 } }
};

typedef VEC(bool) flag_vec;

static struct error *add_file(const struct named_file *file, struct dataset *data,
			      flag_vec *is_training)
{
	enum label given = file->option ? LABEL_HEALTHY : LABEL_NONE;
	if (file->option == OPTION_ABNORMAL)
		given = LABEL_ABNORMAL;
	struct error *err = input_add(file->path, given, data);
	while (!err && is_training->count < data->runs.count) {
		enum label label = data->runs.items[is_training->count].label;
		if (label == LABEL_NONE)
			return error_hint(
				error_new("%s has no label", file->path),
				"Put --healthy or --abnormal before it, or give it a column 'label'.");
		vec_push(is_training, file->option == OPTION_TRAIN && label == LABEL_HEALTHY);
	}
	return err;
}

static struct error *read_and_split(const struct eval_choices *chosen, struct dataset *data,
				    flag_vec *is_training, enum outcome_split *split)
{
	*split = chosen->split;
	VEC_EACH(file, &chosen->files) {
		struct error *err = add_file(file, data, is_training);
		if (err)
			return err;
		if (file->option == OPTION_TRAIN)
			*split = SPLIT_AS_GIVEN;
	}
	if (*split == SPLIT_AS_GIVEN)
		return NULL;
	if (*split == SPLIT_BY_DEFAULT)
		*split = evaluate_count_programs(data) > 1 ? SPLIT_BY_PROGRAM : SPLIT_BY_RUN;
	return evaluate_split(data, *split == SPLIT_BY_PROGRAM, is_training->items);
}

static struct error *eval(const struct eval_choices *chosen)
{
	AUTO_DATASET struct dataset data = { 0 };
	AUTO_VEC flag_vec is_training = { 0 };
	AUTO(model_free) struct model *model = NULL;
	struct eval_outcome outcome = { 0 };
	struct error *err = read_and_split(chosen, &data, &is_training, &outcome.split);
	if (!err)
		err = evaluate_check_split(&data, is_training.items);
	if (!err)
		err = train_model(&data, is_training.items, &chosen->settings, &model,
				  &outcome.training);
	if (!err)
		err = evaluate(model, &data, is_training.items, &outcome.result);
	if (err)
		return err;
	outcome.model = model;
	training_warn(model, &chosen->settings, &outcome.training);
	(chosen->as_json ? outcome_print_json : outcome_print_text)(&outcome);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct eval_choices chosen = { .settings = DEFAULT_TRAINING };
	command_parse(&detect_eval_command, argc, argv, &chosen);
	struct error *err = eval(&chosen);
	vec_free(&chosen.files);
	return command_finish(err);
}

const struct command detect_eval_command = {
	.name = "eval",
	.summary = "Measure how well a model tells abnormal runs from healthy ones",
	.argp = &parser,
	.parses_in_order = true,
	.error_status = EXIT_ERROR,
	.exits = EXITS_0_OR_2,
	.run = run,
};
