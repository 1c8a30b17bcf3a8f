#include "cli/detect/outcome.h"

#include "base/json.h"

#include <math.h>

#define NOTABLE_MISSING_GAP 0.01
#define NOTABLE_ZERO_GAP 0.05

#define WARN(warnings, ...) json_array_append_new(warnings, json_sprintf(__VA_ARGS__))

// An event's name may come from a file's heading. The result is the caller's.
static char *rival_name(const struct eval_outcome *outcome)
{
	return text_printable(outcome->model->origin.events.items[outcome->result.rival_event]);
}

// An array of sentences, which is the caller's.
static json_t *find_warnings(const struct eval_outcome *outcome)
{
	json_t *warnings = json_array();
	AUTO_FREE char *rival = rival_name(outcome);
	const struct evaluation *result = &outcome->result;
	const struct tested_class *healthy = &result->healthy, *abnormal = &result->abnormal;
	if (result->auc.low <= 0.5)
		WARN(warnings, "The model is no better than chance%s.",
		     result->auc.high < 0.5 ? ", and indeed worse" : "");
	if (result->lead.low <= 0)
		WARN(warnings, "The model is no better than a threshold on %s alone.", rival);
	if (fabs(healthy->missing_share - abnormal->missing_share) > NOTABLE_MISSING_GAP)
		WARN(warnings,
		     "Missing data differs by label: %.1f%% of healthy counts, and %.1f%% of abnormal ones. The two were not collected alike.",
		     100 * healthy->missing_share, 100 * abnormal->missing_share);
	if (fabs(healthy->zero_share - abnormal->zero_share) > NOTABLE_ZERO_GAP)
		WARN(warnings,
		     "%.1f%% of healthy counts are 0, and %.1f%% of abnormal ones. If missing counts were saved as 0, the model detects that fault.",
		     100 * healthy->zero_share, 100 * abnormal->zero_share);
	if (!healthy->is_drawn_by_run || !abnormal->is_drawn_by_run)
		WARN(warnings,
		     "With so few runs the interval draws stretches of them, and misses how runs differ from each other.");
	if (healthy->windows < 1000)
		WARN(warnings,
		     "%zu healthy windows cannot show %s false alarms; that figure is for none at all.",
		     healthy->windows, healthy->windows < 100 ? "1% or 0.1%" : "0.1%");
	return warnings;
}

static const char *split_name(enum outcome_split split)
{
	return split == SPLIT_AS_GIVEN ? "given" : split == SPLIT_BY_RUN ? "run" : "program";
}

static const char *side_name(enum side side)
{
	return (const char *[]){ "above", "below", "either side" }[side];
}

static json_t *class_json(const struct tested_class *tested)
{
	return json_pack("{sI sI sf sf sf}", "runs", (json_int_t)tested->runs, "windows",
			 (json_int_t)tested->windows, "flagged", tested->flagged_share, "missing",
			 tested->missing_share, "zeros", tested->zero_share);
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

void outcome_print_json(const struct eval_outcome *outcome)
{
	const struct evaluation *result = &outcome->result;
	const struct origin *origin = &outcome->model->origin;
	AUTO_FREE char *event = rival_name(outcome);
	json_t *rival = performance_json(&result->rival);
	json_object_update_new(
		rival, json_pack("{ss ss}", "event", event, "side", side_name(result->rival_side)));
	AUTO_JSON json_t *line = performance_json(&result->model);
	json_object_update_new(
		line,
		json_pack("{s[ff] sf ss? ss sI so so so sb sb so}", "auc_interval", result->auc.low,
			  result->auc.high, "run_auc", result->run_auc, "source",
			  origin_source_name(origin), "split", split_name(outcome->split),
			  "training_runs", (json_int_t)outcome->training.runs, "healthy",
			  class_json(&result->healthy), "abnormal", class_json(&result->abnormal),
			  "best_single_event", rival, "beats_chance", result->auc.low > 0.5,
			  "beats_single_event", result->lead.low > 0, "warnings",
			  find_warnings(outcome)));
	json_print_line(line, stdout);
}

static void print_class(const char *name, const struct tested_class *tested)
{
	printf("%-9s %zu run%s, %s windows, %.1f%% flagged at the model's threshold\n", name,
	       tested->runs, text_plural(tested->runs), COUNT(tested->windows),
	       100 * tested->flagged_share);
}

void outcome_print_text(const struct eval_outcome *outcome)
{
	const struct evaluation *result = &outcome->result;
	const struct origin *origin = &outcome->model->origin;
	printf("Trained:  %zu healthy run%s, split %s %s%s\n", outcome->training.runs,
	       text_plural(outcome->training.runs), outcome->split == SPLIT_AS_GIVEN ? "as" : "by",
	       split_name(outcome->split),
	       origin->source == SOURCE_SIMULATED ? "; the counts are simulated" : "");
	print_class("Healthy:", &result->healthy);
	print_class("Abnormal:", &result->abnormal);
	printf("\nAUC:      %.3f for windows (95%% interval %.3f to %.3f), %.3f for the "
	       "mean score of each run\n",
	       result->model.auc, result->auc.low, result->auc.high, result->run_auc);
	AUTO_FREE char *event = rival_name(outcome);
	printf("Rival:    %.3f for the best threshold on one event, chosen with "
	       "hindsight: %s, %s\n\n",
	       result->rival.auc, event, side_name(result->rival_side));
	puts("False alarms  Detected  By the rival");
	for (size_t i = 0; i < ROC_POINTS; i++)
		printf("%11.1f%%  %7.1f%%  %11.1f%%\n", 100 * roc_false_alarms[i],
		       100 * result->model.detection[i], 100 * result->rival.detection[i]);
	AUTO_JSON json_t *warnings = find_warnings(outcome);
	for (size_t i = 0; i < json_array_size(warnings); i++)
		printf("%s%s\n", i ? "" : "\n", json_string_value(json_array_get(warnings, i)));
}
