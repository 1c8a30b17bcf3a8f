#include "cli/detect/detect.h"
#include "cli/option.h"
#include "detect/evaluate.h"
#include "detect/input.h"
#include "explain/print.h"

#include <math.h>

#define NOTABLE_MISSING_GAP 0.01
#define NOTABLE_ZERO_GAP 0.05

enum { OPTION_TRAIN = 0x7200, OPTION_HEALTHY, OPTION_ABNORMAL, OPTION_SPLIT };
enum split { SPLIT_BY_DEFAULT, SPLIT_BY_RUN, SPLIT_BY_PROGRAM, SPLIT_AS_GIVEN };

struct named_file {
	const char *path;
	int option; // That which it followed, or 0.
};

struct options {
	VEC(struct named_file) files;
	int list_option;
	enum split split;
	bool as_json;
	struct training_settings settings;
};

static const struct argp_option options[] = {
	{ "healthy", OPTION_HEALTHY, 0, 0, "The files that follow are of healthy runs" },
	{ "abnormal", OPTION_ABNORMAL, 0, 0, "The files that follow are of abnormal runs" },
	{ "train", OPTION_TRAIN, 0, 0,
	  "Train on the files that follow, and not on half of the healthy ones" },
	{ "split", OPTION_SPLIT, "UNIT", 0,
	  "Halve the healthy data by run, or by program (the default if there are several)" },
	{ "format", 'f', "FORMAT", 0, "text (the default) or json" },
	{ 0 },
};

static error_t parse_option(int key, char *value, struct argp_state *state)
{
	struct options *chosen = state->input;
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
		if (strcmp(value, "run") != 0 && strcmp(value, "program") != 0)
			argp_error(
				state,
				"--split takes run or program; a split by row would flatter the model");
		chosen->split = strcmp(value, "run") == 0 ? SPLIT_BY_RUN : SPLIT_BY_PROGRAM;
		return 0;
	case 'f':
		chosen->as_json = option_is_json(state, value);
		return 0;
	case ARGP_KEY_ARG:
		vec_push(&chosen->files, { value, chosen->list_option });
		return 0;
	case ARGP_KEY_NO_ARGS:
		argp_error(state, "name files after --healthy and after --abnormal");
		return 0;
	default:
		return ARGP_ERR_UNKNOWN;
	}
}

static const struct argp parser = {
	options, parse_option,
	"[--train FILE...] --healthy FILE... --abnormal FILE...\nLABELLED_CSV...",
	"Train on some healthy runs, and measure how well the model tells the others from abnormal ones.",
	(const struct argp_child[]){ { &training_argp }, { 0 } }
};

struct outcome {
	struct model *model;
	enum split split;
	struct training_report training;
	struct evaluation result;
	json_t *warnings;
};

#define WARN(outcome, ...) json_array_append_new((outcome)->warnings, json_sprintf(__VA_ARGS__))

static void find_warnings(struct outcome *outcome)
{
	const struct evaluation *result = &outcome->result;
	const struct tested_class *healthy = &result->healthy, *abnormal = &result->abnormal;
	if (result->auc.low <= 0.5)
		WARN(outcome, "The model is no better than chance%s.",
		     result->auc.high < 0.5 ? ", and indeed worse" : "");
	if (result->lead.low <= 0)
		WARN(outcome, "The model is no better than a threshold on %s alone.",
		     outcome->model->origin.events.items[result->rival_event]);
	if (fabs(healthy->missing_share - abnormal->missing_share) > NOTABLE_MISSING_GAP)
		WARN(outcome,
		     "Missing data differs by label: %.1f%% of healthy counts, and %.1f%% of abnormal ones. The two were not collected alike.",
		     100 * healthy->missing_share, 100 * abnormal->missing_share);
	if (fabs(healthy->zero_share - abnormal->zero_share) > NOTABLE_ZERO_GAP)
		WARN(outcome,
		     "%.1f%% of healthy counts are 0, and %.1f%% of abnormal ones. If missing counts were saved as 0, the model detects that fault.",
		     100 * healthy->zero_share, 100 * abnormal->zero_share);
	if (!healthy->is_drawn_by_run || !abnormal->is_drawn_by_run)
		WARN(outcome,
		     "With so few runs the interval draws stretches of them, and misses how runs differ from each other.");
	if (healthy->windows < 1000)
		WARN(outcome,
		     "%zu healthy windows cannot show %s false alarms; that figure is for none at all.",
		     healthy->windows, healthy->windows < 100 ? "1% or 0.1%" : "0.1%");
}

static const char *split_name(enum split split)
{
	return split == SPLIT_AS_GIVEN ? "given" : split == SPLIT_BY_RUN ? "run" : "program";
}

static const char *side_name(enum side side)
{
	return (const char *[]){ "above", "below", "either side" }[side];
}

static json_t *class_json(const struct tested_class *class)
{
	return json_pack("{sI sI sf sf sf}", "runs", (json_int_t) class->runs, "windows",
			 (json_int_t) class->windows, "flagged", class->flagged_share, "missing",
			 class->missing_share, "zeros", class->zero_share);
}

static json_t *performance_json(const struct performance *performance)
{
	json_t *roc = json_array();
	for (size_t i = 0; i < ROC_POINTS; i++)
		json_array_append_new(
			roc, json_pack("[ff]", roc_false_alarms[i], performance->detection[i]));
	return json_pack("{sf sf sf so}", "auc", performance->auc, "detection_at_0.1%",
			 performance->detection[AT_ONE_IN_1000], "detection_at_1%",
			 performance->detection[AT_ONE_IN_100], "roc", roc);
}

static void print_json(const struct outcome *outcome)
{
	const struct evaluation *result = &outcome->result;
	const struct origin *origin = &outcome->model->origin;
	json_t *rival = performance_json(&result->rival);
	json_object_update_new(rival, json_pack("{ss ss}", "event",
						origin->events.items[result->rival_event], "side",
						side_name(result->rival_side)));
	AUTO_JSON json_t *line = performance_json(&result->model);
	json_object_update_new(
		line,
		json_pack("{s[ff] sf ss? ss sI so so so sb sb sO}", "auc_interval", result->auc.low,
			  result->auc.high, "run_auc", result->run_auc, "source",
			  origin->is_source_known ? count_source_name(origin->source) : NULL,
			  "split", split_name(outcome->split), "training_runs",
			  (json_int_t)outcome->training.runs, "healthy",
			  class_json(&result->healthy), "abnormal", class_json(&result->abnormal),
			  "best_single_event", rival, "beats_chance", result->auc.low > 0.5,
			  "beats_single_event", result->lead.low > 0, "warnings",
			  outcome->warnings));
	explain_print_line(line, stdout);
}

static void print_class(const char *name, const struct tested_class *class)
{
	printf("%-9s %zu run%s, %s windows, %.1f%% flagged at the model's threshold\n", name,
	       class->runs, text_plural(class->runs), COUNT(class->windows),
	       100 * class->flagged_share);
}

static void print_text(const struct outcome *outcome)
{
	const struct evaluation *result = &outcome->result;
	const struct origin *origin = &outcome->model->origin;
	printf("Trained:  %zu healthy run%s, split %s %s%s\n", outcome->training.runs,
	       text_plural(outcome->training.runs), outcome->split == SPLIT_AS_GIVEN ? "as" : "by",
	       split_name(outcome->split),
	       origin->is_source_known && origin->source == SOURCE_SIMULATED
		       ? "; the counts are simulated"
		       : "");
	print_class("Healthy:", &result->healthy);
	print_class("Abnormal:", &result->abnormal);
	printf("\nAUC:      %.3f for windows (95%% interval %.3f to %.3f), %.3f for the mean score of each run\n",
	       result->model.auc, result->auc.low, result->auc.high, result->run_auc);
	printf("Rival:    %.3f for the best threshold on one event, chosen with hindsight: %s, %s\n\n",
	       result->rival.auc, origin->events.items[result->rival_event],
	       side_name(result->rival_side));
	puts("False alarms  Detected  By the rival");
	for (size_t i = 0; i < ROC_POINTS; i++)
		printf("%11.1f%%  %7.1f%%  %11.1f%%\n", 100 * roc_false_alarms[i],
		       100 * result->model.detection[i], 100 * result->rival.detection[i]);
	for (size_t i = 0; i < json_array_size(outcome->warnings); i++)
		printf("%s%s\n", i ? "" : "\n",
		       json_string_value(json_array_get(outcome->warnings, i)));
}

typedef VEC(bool) flag_vec;

static struct error *read_and_split(const struct options *chosen, struct dataset *data,
				    flag_vec *is_training, enum split *split)
{
	*split = chosen->split;
	VEC_EACH(file, &chosen->files) {
		enum label label = file->option == OPTION_ABNORMAL ? LABEL_ABNORMAL
				   : file->option		   ? LABEL_HEALTHY
								   : LABEL_NONE;
		struct error *err = input_add(file->path, label, data);
		if (err)
			return err;
		while (is_training->count < data->runs.count) {
			label = data->runs.items[is_training->count].label;
			if (label == LABEL_NONE)
				return error_hint(
					error_new("%s has no label", file->path),
					"Put --healthy or --abnormal before it, or give it a column 'label'.");
			vec_push(is_training,
				 file->option == OPTION_TRAIN && label == LABEL_HEALTHY);
		}
		if (file->option == OPTION_TRAIN)
			*split = SPLIT_AS_GIVEN;
	}
	if (*split == SPLIT_BY_DEFAULT)
		*split = evaluate_count_programs(data) > 1 ? SPLIT_BY_PROGRAM : SPLIT_BY_RUN;
	return *split == SPLIT_AS_GIVEN
		       ? NULL
		       : evaluate_split(data, *split == SPLIT_BY_PROGRAM, is_training->items);
}

static struct error *eval(const struct options *chosen)
{
	AUTO_DATASET struct dataset data = { 0 };
	AUTO_VEC flag_vec is_training = { 0 };
	AUTO(model_free) struct model *model = NULL;
	AUTO_JSON json_t *warnings = json_array();
	struct outcome outcome = { .warnings = warnings };
	struct error *err = read_and_split(chosen, &data, &is_training, &outcome.split);
	err = err ?: evaluate_check_split(&data, is_training.items);
	err = err
		      ?: train_model(&data, is_training.items, &chosen->settings, &model,
				     &outcome.training);
	err = err ?: evaluate(model, &data, is_training.items, &outcome.result);
	if (err)
		return err;
	outcome.model = model;
	detect_warn_of_training(model, &chosen->settings, &outcome.training);
	find_warnings(&outcome);
	(chosen->as_json ? print_json : print_text)(&outcome);
	return NULL;
}

static int run(int argc, char **argv)
{
	struct options chosen = { .settings = DEFAULT_TRAINING };
	command_parse_in_order(&parser, argc, argv, &chosen);
	struct error *err = eval(&chosen);
	vec_free(&chosen.files);
	return command_finish(err);
}

const struct command detect_eval_command = {
	.name = "eval",
	.summary = "Measure how well a model tells abnormal runs from healthy ones",
	.usage_status = EXIT_ERROR,
	.run = run,
	.argp = &parser,
	.exits = EXITS_0_OR_2,
};
