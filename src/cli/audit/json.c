#include "base/json.h"
#include "cli/audit/print.h"

#include <math.h>

static json_t *position(size_t from_1)
{
	return from_1 ? json_integer((json_int_t)from_1) : json_null();
}

static json_t *distribution_to_json(const struct distribution *values)
{
	if (!values->count)
		return json_null();
	struct json_member fields[] = {
		{ "least", json_number_or_null(values->least) },
		{ "median", json_number_or_null(values->median) },
		{ "mean", json_number_or_null(values->mean) },
		{ "p90", json_number_or_null(values->p90) },
		{ "p99", json_number_or_null(values->p99) },
		{ "most", json_number_or_null(values->most) },
	};
	return JSON_OBJECT_OF(fields);
}

static json_t *answers_to_json(const struct finding *finding)
{
	json_t *answers = json_array();
	VEC_EACH(answer, &finding->answers) {
		struct json_member fields[] = {
			{ "kernel", json_text(answer->job.name) },
			{ "true", json_number_or_null(answer->truth) },
			{ "runs", json_integer((json_int_t)answer->counts.count) },
			{ "mean", json_number_or_null(answer->counts.mean) },
			{ "error", json_number_or_null(answer_error(answer)) },
			{ "deviation", json_number_or_null(answer->counts.deviation) },
			{ "least", json_number_or_null(answer->counts.least) },
			{ "most", json_number_or_null(answer->counts.most) },
		};
		json_array_append_new(answers, JSON_OBJECT_OF(fields));
	}
	return answers;
}

static json_t *correction_to_json(const struct correction *fit)
{
	if (isnan(fit->each))
		return json_null();
	struct json_member fields[] = {
		{ "each", json_number_or_null(fit->each) },
		{ "kept", json_boolean(fit->is_kept) },
		{ "error_before", json_number_or_null(fit->error_before) },
		{ "error_after", json_number_or_null(fit->error_after) },
	};
	return JSON_OBJECT_OF(fields);
}

static json_t *overcount_to_json(const struct finding *finding)
{
	json_t *overcount = json_object();
	for (int cause = 0; cause < DISTURBANCES; cause++)
		json_object_set_new(overcount, disturbance_name(cause),
				    correction_to_json(&finding->corrections[cause]));
	return overcount;
}

static json_t *skid_to_json(const struct measured_skid *skid)
{
	if (!skid->period)
		return json_null();
	struct json_member fields[] = {
		{ "period", json_number_or_null(skid->period) },
		{ "precision", json_integer(skid->precision) },
		{ "samples", json_integer((json_int_t)skid->overshoot.count) },
		{ "missing_share", json_number_or_null(skid->missing_share) },
		{ "throttled", json_boolean(skid->was_throttled) },
		{ "overshoot", distribution_to_json(&skid->overshoot) },
		{ "distance", distribution_to_json(&skid->distance) },
	};
	return JSON_OBJECT_OF(fields);
}

static json_t *collections_to_json(const struct finding *finding)
{
	static const char *const filters[] = { "none", "interrupt", "switch" };
	json_t *ways = json_array();
	VEC_EACH(way, &finding->collections) {
		struct json_member fields[] = {
			{ "filter", json_string(filters[way->filtering]) },
			{ "mode", json_string(way->is_sampled ? "sampling" : "polling") },
			{ "error", json_number_or_null(way->error) },
			{ "mixed_share", json_number_or_null(way->mixed_share) },
		};
		json_array_append_new(ways, JSON_OBJECT_OF(fields));
	}
	return ways;
}

static json_t *multiplexings_to_json(const struct finding *finding)
{
	json_t *workloads = json_array();
	VEC_EACH(run, &finding->multiplexings) {
		struct json_member fields[] = {
			{ "workload", json_string(run->workload) },
			{ "copies", json_integer((json_int_t)run->copies) },
			{ "running_share", json_number_or_null(run->running_share) },
			{ "mean_error", json_number_or_null(run->mean_error) },
			{ "worst_error", json_number_or_null(run->worst_error) },
		};
		json_array_append_new(workloads, JSON_OBJECT_OF(fields));
	}
	return workloads;
}

static void print_findings(const finding_vec *findings)
{
	VEC_EACH(finding, findings) {
		const struct answer *worst = finding_worst_answer(finding);
		struct json_member skids[] = {
			{ "plain", skid_to_json(&finding->skids[PLAIN]) },
			{ "precise", skid_to_json(&finding->skids[PRECISE]) },
		};
		struct json_member fields[] = {
			{ "event", json_text(finding->event) },
			{ "source", json_string(count_source_name(finding->source)) },
			{ "verdict", json_string(count_trust_name(finding_verdict(finding))) },
			{ "machine", json_text(finding->machine) },
			{ "reason", json_text(finding->refusal) },
			{ "error", json_number_or_null(worst ? answer_error(worst) : NAN) },
			{ "bias", json_number_or_null(finding_bias(finding)) },
			{ "spread", json_number_or_null(finding_spread(finding)) },
			{ "answers", answers_to_json(finding) },
			{ "overcount", overcount_to_json(finding) },
			{ "skid", JSON_OBJECT_OF(skids) },
			{ "collection", collections_to_json(finding) },
			{ "multiplexing", multiplexings_to_json(finding) },
		};
		json_print_new(JSON_OBJECT_OF(fields), stdout);
	}
}

static json_t *correlations_to_json(const struct survey *survey, size_t index)
{
	const double *row = &survey->correlations[index * survey->events.count];
	json_t *correlations = json_object();
	for (size_t i = 0; i < survey->events.count; i++)
		if (i != index && !isnan(row[i]))
			json_object_set_new(correlations, survey->events.items[i].event,
					    json_number_or_null(row[i]));
	return correlations;
}

static void print_survey(const struct survey *survey)
{
	VEC_EACH(entry, &survey->events) {
		struct json_member fields[] = {
			{ "event", json_text(entry->event) },
			{ "source", json_string(count_source_name(entry->source)) },
			{ "verdict", json_string(count_trust_name(survey_verdict(entry))) },
			{ "group", position(entry->group) },
			{ "runs", json_integer((json_int_t)entry->totals.count) },
			{ "mean", json_number_or_null(entry->totals.mean) },
			{ "spread",
			  json_number_or_null(entry->totals.deviation / entry->totals.mean) },
			{ "correlations",
			  correlations_to_json(survey, entry - survey->events.items) },
			{ "rank", position(entry->rank) },
			{ "carried", json_number_or_null(entry->carried) },
		};
		json_print_new(JSON_OBJECT_OF(fields), stdout);
	}
}

static json_t *class_to_json(const struct distribution *counts)
{
	struct json_member fields[] = {
		{ "samples", json_integer((json_int_t)counts->count) },
		{ "mean", json_number_or_null(counts->mean) },
		{ "deviation", json_number_or_null(counts->deviation) },
	};
	return JSON_OBJECT_OF(fields);
}

static void print_ranking(const separation_vec *ranking)
{
	VEC_EACH(entry, ranking) {
		struct json_member fields[] = {
			{ "event", json_text(entry->event) },
			{ "source", json_text(entry->source) },
			{ "rank", position(entry - ranking->items + 1) },
			{ "fisher_score", json_number_or_null(entry->score) },
			{ "healthy", class_to_json(&entry->healthy) },
			{ "abnormal", class_to_json(&entry->abnormal) },
		};
		json_print_new(JSON_OBJECT_OF(fields), stdout);
	}
}

const struct audit_format audit_json = { print_findings, print_survey, print_ranking };
