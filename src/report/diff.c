#include "report/diff.h"

#include "base/json.h"

#include <math.h>

static const char *const change_names[] = {
	[PATH_NEW] = "new", [PATH_MORE_CALLS] = "more-calls", [PATH_CHANGED_CODE] = "changed-code"
};

static double tenths(double number)
{
	return round(10 * number) / 10;
}

static double percent_of(double logarithm)
{
	return tenths(100 * expm1(logarithm));
}

static uint64_t units_of(const struct profile_type *type)
{
	return type ? latencies_total(&type->latencies) : 0;
}

static int64_t quantile_of(const struct profile_type *type, double share)
{
	return units_of(type) ? llround(latencies_quantile_ns(&type->latencies, share)) : -1;
}

static const char *name_of(const struct profile_type *type)
{
	return *type->name ? type->name : "(untyped)";
}

static void print_estimate(const struct estimate *estimate, FILE *out)
{
	fprintf(out, "%+.0f%% (%+.0f to %+.0f)", percent_of(estimate->value),
		percent_of(estimate->low), percent_of(estimate->high));
}

static void print_times(const struct compared_type *type, const char *title, double share,
			const struct estimate *estimate, FILE *out)
{
	fprintf(out, "  %-6s %7s -> %-7s ", title, DURATION((double)quantile_of(type->old, share)),
		DURATION((double)quantile_of(type->new, share)));
	if (isnan(estimate->value))
		fputs("too few units to judge", out);
	else
		print_estimate(estimate, out);
}

static void print_changes(const path_change_vec *changes, FILE *out)
{
	enum { MOST_SHOWN = 5, MOST_CALLERS = 4 };
	for (size_t i = 0; i < MIN(changes->count, MOST_SHOWN); i++) {
		const struct path_change *change = &changes->items[i];
		if (change->kind == PATH_CHANGED_CODE)
			fputs("  changed code: ", out);
		else if (change->kind == PATH_NEW)
			fprintf(out, "  new, %g a unit: ", tenths(change->new_calls));
		else
			fprintf(out, "  more calls, %g -> %g a unit: ", tenths(change->old_calls),
				tenths(change->new_calls));
		for (size_t up = 0; up < MIN(change->path.count, MOST_CALLERS + 1); up++)
			fprintf(out, "%s%s", up ? " < " : "",
				change->path.items[change->path.count - 1 - up]);
		fputc('\n', out);
	}
	if (changes->count > MOST_SHOWN)
		fputs("  and more, which --format=json lists\n", out);
}

static void print_type(const struct compared_type *type, bool is_absolute, FILE *out)
{
	const struct shift *shift = &type->shift;
	const struct profile_type *either = type->new ?: type->old;
	fputs(name_of(either), out);
	if (type->old && strcmp(type->old->name, either->name) != 0)
		fprintf(out, " (was %s)", name_of(type->old));
	const char *verdict = shift_verdict_name(shift->verdict);
	if (!type->old || !type->new) {
		if (diff_lacks_histogram(either))
			fprintf(out, ": %s, with no histogram\n", verdict);
		else
			fprintf(out, ": %s, with %s unit%s\n", verdict, COUNT(units_of(either)),
				text_plural(units_of(either)));
		return;
	}
	if (shift->verdict == SHIFT_NO_HISTOGRAM) {
		const char *side = diff_lacks_histogram(type->old) ? "the old" : "the new";
		bool both = diff_lacks_histogram(type->old) && diff_lacks_histogram(type->new);
		fprintf(out, ": not compared, as there is no histogram of it in %s profile\n",
			both ? "either" : side);
		return;
	}
	fprintf(out, ": %s, in %s and %s units\n", verdict, COUNT(units_of(type->old)),
		COUNT(units_of(type->new)));
	if (shift->verdict == SHIFT_TOO_FEW)
		return;
	print_times(type, "median", 0.5, &shift->median, out);
	if (!is_absolute) {
		fputs("; allowing for the machine, ", out);
		print_estimate(&shift->own, out);
	}
	fputc('\n', out);
	print_times(type, "p99", 0.99, &shift->tail, out);
	fputc('\n', out);
	print_changes(&type->changes, out);
}

void diff_print_text(const struct diff *diff, FILE *out)
{
	VEC_EACH(type, &diff->types)
		print_type(type, diff->rules.is_absolute, out);
	if (isnan(diff->common.value))
		return;
	fputc('\n', out);
	if (diff->common.is_notable)
		fprintf(out, "The types moved together, by %+.0f%%.%s\n",
			percent_of(diff->common.value),
			diff->rules.is_absolute || diff->common.is_regression
				? ""
				: " That may be the machine; if it was quiet, pass --absolute.");
	double tolerance = percent_of(diff->rules.tolerance);
	if (diff->regressions)
		fprintf(out, "%zu type%s regressed by more than %g%%.\n", diff->regressions,
			text_plural(diff->regressions), tolerance);
	else if (diff->common.is_regression)
		fputs("That is a regression: it is more than a machine's noise usually explains.\n",
		      out);
	else
		fprintf(out, "No type surely regressed by more than %g%%.\n", tolerance);
}

static json_t *percent_json(double logarithm)
{
	return isnan(logarithm) ? json_null() : json_real(percent_of(logarithm));
}

static json_t *estimate_json(const struct estimate *estimate)
{
	return isnan(estimate->value)
		       ? json_null()
		       : json_pack("{so so so}", "percent", percent_json(estimate->value), "low",
				   percent_json(estimate->low), "high",
				   percent_json(estimate->high));
}

static json_t *side_json(const struct profile_type *type)
{
	return !type ? json_null()
		     : json_pack("{so so so so}", "type",
				 json_text(*type->name ? type->name : NULL), "units",
				 diff_lacks_histogram(type)
					 ? json_null()
					 : json_integer((json_int_t)units_of(type)),
				 "median_ms", json_ms(quantile_of(type, 0.5)), "p99_ms",
				 json_ms(quantile_of(type, 0.99)));
}

static json_t *changes_json(const path_change_vec *changes)
{
	json_t *list = json_array();
	VEC_EACH(change, changes) {
		json_t *path = json_array();
		for (size_t i = change->path.count; i--;)
			json_array_append_new(path, json_text(change->path.items[i]));
		json_array_append_new(list, json_pack("{ss sf sf so}", "change",
						      change_names[change->kind], "old_calls",
						      change->old_calls, "new_calls",
						      change->new_calls, "path", path));
	}
	return list;
}

void diff_print_json(const struct diff *diff, FILE *out)
{
	VEC_EACH(type, &diff->types) {
		const struct shift *shift = &type->shift;
		const char *name = (type->new ?: type->old)->name;
		bool shares_blame =
			diff->common.is_regression && shift->median.value > diff->rules.tolerance;
		AUTO_JSON json_t *json = json_pack(
			"{so ss sb so so so so so so so}", "type", json_text(*name ? name : NULL),
			"verdict", shift_verdict_name(shift->verdict), "regression",
			shift_is_regression(shift) || shares_blame, "old", side_json(type->old),
			"new", side_json(type->new), "median_shift", estimate_json(&shift->median),
			"own_shift", estimate_json(&shift->own), "p99_shift",
			estimate_json(&shift->tail), "common_shift_percent",
			percent_json(diff->common.value), "paths", changes_json(&type->changes));
		json_print_line(json, out);
	}
}
