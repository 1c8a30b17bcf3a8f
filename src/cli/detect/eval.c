#include "cli/detect/detect.h"
#include "cli/detect/outcome.h"
#include "cli/detect/training.h"
#include "counters/detect/input.h"

enum file_list { LIST_NONE, LIST_TRAIN, LIST_HEALTHY, LIST_ABNORMAL };

struct named_file {
	const char *path;
	enum file_list list; // By the option that it followed.
};

static struct {
	VEC(struct named_file) files;
	int list; // Of the files that come next.
	const char *split;
	bool as_json;
} chosen;

static void parse_file(struct argp_state *state, char *path)
{
	vec_push(&chosen.files, { path, chosen.list });
}

static const struct option_row options[] = {
	{ "healthy", 0, NULL, "The files that follow are of healthy runs", .mode = &chosen.list,
	  .value = LIST_HEALTHY },
	{ "abnormal", 0, NULL, "The files that follow are of abnormal runs", .mode = &chosen.list,
	  .value = LIST_ABNORMAL },
	{ "train", 0, NULL, "Train on the files that follow, and not on half of the healthy ones",
	  .mode = &chosen.list, .value = LIST_TRAIN },
	{ "split", 0, "run|program",
	  "Halve the healthy data by run, or by program (the default if there are several). A split by row would flatter the model",
	  .choice = &chosen.split },
	FORMAT_OPTION(&chosen.as_json, "the whole result on one line"),
	{ 0 },
};

typedef VEC(bool) flag_vec;

static struct error *add_file(const struct named_file *file, struct dataset *data,
			      flag_vec *is_training)
{
	enum label given = file->list ? LABEL_HEALTHY : LABEL_NONE;
	if (file->list == LIST_ABNORMAL)
		given = LABEL_ABNORMAL;
	struct error *err = input_add(file->path, given, data);
	while (!err && is_training->count < data->runs.count) {
		enum label label = data->runs.items[is_training->count].label;
		if (label == LABEL_NONE)
			return error_hint(
				error_new("%s has no label", file->path),
				"Put --healthy or --abnormal before it, or give it a column 'label'.");
		vec_push(is_training, file->list == LIST_TRAIN && label == LABEL_HEALTHY);
	}
	return err;
}

static struct error *read_and_split(struct dataset *data, flag_vec *is_training,
				    enum outcome_split *split)
{
	bool names_training = false;
	VEC_EACH(file, &chosen.files) {
		struct error *err = add_file(file, data, is_training);
		if (err)
			return err;
		names_training |= file->list == LIST_TRAIN;
	}
	if (names_training) {
		*split = SPLIT_AS_GIVEN;
		return NULL;
	}
	bool by_program = chosen.split ? strcmp(chosen.split, "program") == 0
				       : evaluate_count_programs(data) > 1;
	*split = by_program ? SPLIT_BY_PROGRAM : SPLIT_BY_RUN;
	return evaluate_split(data, by_program, is_training->items);
}

static struct error *eval(void)
{
	AUTO_DATASET struct dataset data = { 0 };
	AUTO_VEC flag_vec is_training = { 0 };
	AUTO(model_free) struct model *model = NULL;
	struct eval_outcome outcome = { 0 };
	struct error *err = read_and_split(&data, &is_training, &outcome.split);
	if (!err)
		err = evaluate_check_split(&data, is_training.items);
	if (!err)
		err = train_model(&data, is_training.items, &chosen_training, &model,
				  &outcome.training);
	if (!err)
		err = evaluate(model, &data, is_training.items, &outcome.result);
	if (err)
		return err;
	outcome.model = model;
	training_warn(model, &outcome.training);
	(chosen.as_json ? outcome_print_json : outcome_print_text)(&outcome);
	return NULL;
}

static int run(void)
{
	return command_finish(eval());
}

const struct command detect_eval_command = {
	.name = "eval",
	.summary = "Measure how well a model tells abnormal runs from healthy ones",
	.usage = "[--train FILE...] --healthy FILE... --abnormal FILE...\nFILE...",
	.description = "Train on some healthy runs, and measure how well the model tells the "
		       "others from abnormal ones.\v" SAMPLES_HELP
		       " One that follows no option needs a column 'label'.",
	.options = { options, .next = &training_options },
	.operands = { .parse = parse_file,
		      .if_none = "name files of samples, after --healthy and after --abnormal" },
	.parses_in_order = true,
	.run = run,
};
