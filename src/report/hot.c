#include "report/hot.h"

#include "base/json.h"
#include "report/provenance.h"

#include <inttypes.h>

enum { DEFAULT_TOP = 20 };

static int hottest_first(const void *left, const void *right, void *context)
{
	const struct function_hits *functions = context;
	const struct function_hits *a = &functions[*(const uint32_t *)left],
				   *b = &functions[*(const uint32_t *)right];
	int order = COMPARE(b->self.weight, a->self.weight);
	if (!order)
		order = COMPARE(b->total.weight, a->total.weight);
	// Of equals, the later was met deeper in a stack.
	return order ?: COMPARE(b, a);
}

u32_vec hot_rank(const struct recording *recording)
{
	u32_vec order = { 0 };
	vec_extend(&order, recording->functions.count);
	for (size_t i = 0; i < order.count; i++)
		order.items[i] = i;
	qsort_r(order.items, order.count, sizeof(*order.items), hottest_first,
		recording->functions.items);
	return order;
}

double hot_percent(struct hits part, struct hits whole)
{
	return 100 * (double)part.weight / (double)MAX(whole.weight, 1);
}

void hot_print_heading(FILE *out, const struct recording *it)
{
	if (it->id)
		fprintf(out, "Recording %" PRId64 ", %.19sZ: ", it->id,
			text_time(it->time_ns).text);
	if (it->command)
		fprintf(out, "%s\n", it->command);
	AUTO_FREE char *summary = provenance_summary(it);
	fprintf(out, "%s.\n", summary);
	AUTO_STRINGS string_vec remarks = provenance_remarks(it);
	VEC_EACH(remark, &remarks)
		fprintf(out, "%s\n", *remark);
}

static void print_table(FILE *out, const struct recording *it, size_t top)
{
	AUTO_VEC u32_vec order = hot_rank(it);
	if (order.count)
		fprintf(out, "\n%8s %8s %11s  %s\n", "self", "total", "samples", "function");
	for (size_t i = 0; i < MIN(order.count, top); i++) {
		const struct function_hits *function = &it->functions.items[order.items[i]];
		AUTO_FREE char *label = call_tree_label(&it->names, (int32_t)order.items[i]);
		fprintf(out, "%7.2f%% ", hot_percent(function->self, it->all));
		if (it->has_stacks)
			fprintf(out, "%7.2f%%", hot_percent(function->total, it->all));
		else
			fprintf(out, "%8s", "-");
		fprintf(out, " %11s  %s\n", COUNT(function->self.samples), label);
	}
	if (order.count > top)
		fprintf(out, "%s more; --top shows them.\n", COUNT(order.count - top));
}

void hot_print_text(struct report *report, const recording_vec *recordings)
{
	uint64_t samples = 0;
	VEC_EACH(recording, recordings)
		samples += (*recording)->all.samples;
	if (recordings->count > 1)
		fprintf(report->out, "%s sample%s in all.\n", COUNT(samples), text_plural(samples));
	VEC_EACH(recording, recordings) {
		if (recordings->count > 1)
			fputc('\n', report->out);
		hot_print_heading(report->out, *recording);
		print_table(report->out, *recording, report->top ?: DEFAULT_TOP);
	}
}

static json_t *count_json(uint64_t count)
{
	return json_integer((json_int_t)MIN(count, INT64_MAX));
}

static json_t *count_or_null(bool is_known, uint64_t count)
{
	return is_known ? count_json(count) : json_null();
}

static json_t *functions_json(const struct recording *it, size_t top)
{
	AUTO_VEC u32_vec order = hot_rank(it);
	json_t *functions = json_array();
	for (size_t i = 0; i < MIN(order.count, top); i++) {
		const struct function_hits *function = &it->functions.items[order.items[i]];
		AUTO_FREE char *label = call_tree_label(&it->names, (int32_t)order.items[i]);
		json_array_append_new(
			functions,
			json_pack("{so so so so so}", "frame", json_text(label), "self_samples",
				  count_json(function->self.samples), "self_weight",
				  count_json(function->self.weight), "total_samples",
				  count_or_null(it->has_stacks, function->total.samples),
				  "total_weight",
				  count_or_null(it->has_stacks, function->total.weight)));
	}
	return functions;
}

static void print_line(struct report *report, const struct recording *it)
{
	const struct json_member fields[] = {
		{ "recording", count_or_null(it->id, it->id) },
		{ "time", json_text(it->time_ns < 0 ? NULL : text_time(it->time_ns).text) },
		{ "command", json_text(it->command) },
		{ "elapsed_ms", json_ms(it->elapsed_ns) },
		{ "finished", json_boolean(it->finished) },
		{ "event", json_text(it->event) },
		{ "source", json_text(count_source_name(it->source)) },
		{ "trust",
		  json_text(it->trust == TRUST_UNAUDITED ? NULL : count_trust_name(it->trust)) },
		{ "precision", count_json(it->precision) },
		{ "skid", json_text(skid_name(it->skid)) },
		{ "covers_kernel", json_boolean(it->covers_kernel) },
		{ "frequency_hz", count_or_null(it->frequency_hz, it->frequency_hz) },
		{ "period", count_or_null(it->period, it->period) },
		{ "samples", count_json(it->all.samples) },
		{ "weight", count_json(it->all.weight) },
		{ "lost", count_json(it->lost) },
		{ "throttles", count_json(it->throttles) },
		{ "cut_stacks", count_or_null(it->has_stacks, it->cut_stacks) },
		{ "functions", functions_json(it, report->top ?: SIZE_MAX) },
	};
	json_print_new(JSON_OBJECT_OF(fields), report->out);
}

void hot_print_json(struct report *report, const recording_vec *recordings)
{
	VEC_EACH(recording, recordings)
		print_line(report, *recording);
}
