#include "base/json.h"
#include "cli/audit_output.h"

#include <math.h>

static json_t *number(double value)
{
	if (!isfinite(value))
		return json_null();
	return value == round(value) && fabs(value) < 0x1p62 ? json_integer((json_int_t)value)
							     : json_real(value);
}

static json_t *distribution_to_json(const struct distribution *values)
{
	if (!values->count)
		return json_null();
	return json_pack("{so so so so so so}", "least", number(values->least), "median",
			 number(values->median), "mean", number(values->mean), "p90",
			 number(values->p90), "p99", number(values->p99), "most",
			 number(values->most));
}

static json_t *answers_to_json(const struct finding *finding)
{
	json_t *answers = json_array();
	VEC_EACH(answer, &finding->answers)
		json_array_append_new(answers, json_pack("{so so sI so so so so so}", "kernel",
							 json_text(answer->kernel), "true",
							 number(answer->truth), "runs",
							 (json_int_t)answer->counts.count, "mean",
							 number(answer->counts.mean), "error",
							 number(answer_error(answer)), "deviation",
							 number(answer->counts.deviation), "least",
							 number(answer->counts.least), "most",
							 number(answer->counts.most)));
	return answers;
}

static json_t *overcount_to_json(const struct finding *finding)
{
	json_t *overcount = json_object();
	for (int cause = 0; cause < DISTURBANCES; cause++) {
		const struct correction *fit = &finding->corrections[cause];
		json_object_set_new(overcount, disturbance_name(cause),
				    isnan(fit->each)
					    ? json_null()
					    : json_pack("{so sb so so}", "each", number(fit->each),
							"kept", fit->is_kept, "error_before",
							number(fit->error_before), "error_after",
							number(fit->error_after)));
	}
	return overcount;
}

static json_t *skid_to_json(const struct skid *skid)
{
	if (!skid->period)
		return json_null();
	return json_pack("{so si sI so sb so so}", "period", number(skid->period), "precision",
			 skid->precision, "samples", (json_int_t)skid->overshoot.count,
			 "missing_share", number(skid->missing_share), "throttled",
			 skid->was_throttled, "overshoot", distribution_to_json(&skid->overshoot),
			 "distance", distribution_to_json(&skid->distance));
}

static json_t *collections_to_json(const struct finding *finding)
{
	json_t *ways = json_array();
	VEC_EACH(way, &finding->collections)
		json_array_append_new(
			ways,
			json_pack("{ss ss so so}", "filter",
				  (const char *[]){ "none", "interrupt", "switch" }[way->filtering],
				  "mode", way->is_sampled ? "sampling" : "polling", "error",
				  number(way->error), "mixed_share", number(way->mixed_share)));
	return ways;
}

static json_t *multiplexings_to_json(const struct finding *finding)
{
	json_t *workloads = json_array();
	VEC_EACH(run, &finding->multiplexings)
		json_array_append_new(workloads,
				      json_pack("{ss sI so so so}", "workload", run->workload,
						"copies", (json_int_t)run->copies, "running_share",
						number(run->running_share), "mean_error",
						number(run->mean_error), "worst_error",
						number(run->worst_error)));
	return workloads;
}

static void print_line(json_t *line)
{
	json_dumpf(line, stdout, JSON_COMPACT | JSON_DIGITS);
	putchar('\n');
	json_decref(line);
}

void audit_print_json(const finding_vec *findings)
{
	VEC_EACH(finding, findings) {
		const struct answer *worst = finding_worst_answer(finding);
		print_line(json_pack(
			"{so ss ss so so so so so so so s{so so} so so}", "event",
			json_text(finding->event), "source", count_source_name(finding->source),
			"verdict", count_trust_name(finding_verdict(finding)), "machine",
			json_text(finding->machine), "reason", json_text(finding->refusal), "error",
			number(worst ? answer_error(worst) : NAN), "bias",
			number(finding_bias(finding)), "spread", number(finding_spread(finding)),
			"answers", answers_to_json(finding), "overcount",
			overcount_to_json(finding), "skid", "plain",
			skid_to_json(&finding->skids[PLAIN]), "precise",
			skid_to_json(&finding->skids[PRECISE]), "collection",
			collections_to_json(finding), "multiplexing",
			multiplexings_to_json(finding)));
	}
}

void audit_print_survey_json(const struct survey *survey)
{
	const double *correlation = survey->correlations;
	VEC_EACH(entry, &survey->events) {
		json_t *correlations = json_object();
		VEC_EACH(other, &survey->events) {
			if (other != entry && !isnan(*correlation))
				json_object_set_new(correlations, other->event,
						    number(*correlation));
			correlation++;
		}
		print_line(json_pack(
			"{so ss ss so sI so so so so so}", "event", json_text(entry->event),
			"source", count_source_name(entry->source), "verdict",
			count_trust_name(survey_verdict(entry)), "group",
			number(entry->group ? (double)entry->group : NAN), "runs",
			(json_int_t)entry->totals.count, "mean", number(entry->totals.mean),
			"spread", number(entry->totals.deviation / entry->totals.mean),
			"correlations", correlations, "rank",
			number(entry->rank ? (double)entry->rank : NAN), "carried",
			number(entry->carried)));
	}
}

static json_t *class_to_json(const struct distribution *counts)
{
	return json_pack("{sI so so}", "samples", (json_int_t)counts->count, "mean",
			 number(counts->mean), "deviation", number(counts->deviation));
}

void audit_print_ranking_json(const separation_vec *ranking)
{
	VEC_EACH(entry, ranking)
		print_line(json_pack("{so so sI so so so}", "event", json_text(entry->event),
				     "source", json_text(entry->source), "rank",
				     (json_int_t)(entry - ranking->items) + 1, "fisher_score",
				     number(entry->score), "healthy",
				     class_to_json(&entry->healthy), "abnormal",
				     class_to_json(&entry->abnormal)));
}
