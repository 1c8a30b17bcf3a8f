#include "counters/explain/print.h"

#include "counters/explain/diagnosis.h"

#include <math.h>

#define AUTO_DIAGNOSIS CLEANUP(diagnosis_clear)
#define LARGEST_INTEGER 9e18

enum { TEXT_WIDTH = 96, LABEL_WIDTH = 10 };

static struct short_text amount(const struct count *count, double value)
{
	struct short_text out;
	if (count->is_time)
		snprintf(out.text, sizeof(out.text), "%.2f ms", value / NS_PER_MS);
	else if (value >= 0 && value < LARGEST_INTEGER && (value >= 1000 || value == floor(value)))
		out = text_count((uint64_t)llround(value));
	else
		snprintf(out.text, sizeof(out.text), "%.5g", value);
	return out;
}

// Two of its runs differ by about two standard deviations.
static bool is_within_noise(const struct count *count)
{
	return 2 * count->deviation <= count->noise;
}

static void print_noise(const struct count *count, FILE *out)
{
	if (!(count->noise >= 1))
		return;
	fprintf(out, ", noise %s", amount(count, round(count->noise)).text);
	if (count->deviation > 0)
		fputs(is_within_noise(count) ? ": no difference between the runs"
					     : ": the runs really differ",
		      out);
}

static void print_count(const struct count *count, int name_width, FILE *out)
{
	AUTO_FREE char *event = text_printable(count->event);
	double value = count->value;
	const char *absence = count->state == COUNT_UNSUPPORTED ? "not supported" : "not counted";
	fprintf(out, "%20s  %-*s  %s", isnan(value) ? absence : amount(count, value).text,
		name_width, event, count_source_name(count->source));
	if (value > 0 && !isnan(count->deviation))
		fprintf(out, ", +- %.2f%%", 100 * count->deviation / value);
	if (count->state == COUNT_SCALED)
		fprintf(out, ", scaled from %.1f%% of the time", 100 * count->running_share);
	if (count->stand_in)
		fprintf(out, ", counts %s", count->stand_in);
	if (count->lacks_kernel)
		fputs(", user only", out);
	if (count->trust != TRUST_UNAUDITED)
		fprintf(out, ", audited: %s", count_trust_name(count->trust));
	if (!isnan(value) && !isnan(count->corrected))
		fprintf(out, ", corrected to %s", amount(count, count->corrected).text);
	print_noise(count, out);
	fputc('\n', out);
}

static void print_heading(const struct count_block *block, FILE *out)
{
	AUTO_FREE char *title = block->title ? text_printable(block->title) : NULL;
	fprintf(out, "Counts%s%s", title ? " for " : "", title ? title : "");
	if (!isnan(block->interval_end_s))
		fprintf(out, " in the interval to %.3f s", block->interval_end_s);
	if (block->runs > 1)
		fprintf(out, ", mean and standard deviation of %u runs", block->runs);
	if (!isnan(block->elapsed_s))
		fprintf(out, ", %s elapsed", DURATION(block->elapsed_s * NS_PER_S));
	fputs(":\n", out);
}

static void print_wrapped(const char *label, const char *sentence, FILE *out)
{
	AUTO_FREE char *printable = text_printable(sentence);
	for (const char *rest = printable; *rest; label = "") {
		size_t length = strlen(rest), room = TEXT_WIDTH - LABEL_WIDTH;
		const char *gap = length > room ? memrchr(rest, ' ', room) : NULL;
		length = gap ? (size_t)(gap - rest) : length;
		fprintf(out, "%-*s%.*s\n", LABEL_WIDTH, label, (int)length, rest);
		rest += length + (gap != NULL);
	}
}

static void print_sentences(const char *label, const string_vec *list, FILE *out)
{
	VEC_EACH(sentence, list)
		print_wrapped(sentence == list->items ? label : "", *sentence, out);
}

void explain_print_text(const struct count_block *block, FILE *out)
{
	print_heading(block, out);
	size_t name_width = 0;
	VEC_EACH(count, &block->counts)
		name_width = MAX(name_width, strnlen(count->event, TEXT_WIDTH / 2));
	VEC_EACH(count, &block->counts)
		print_count(count, (int)name_width, out);

	AUTO_DIAGNOSIS struct diagnosis diagnosis = diagnosis_of(block);
	fprintf(out, "\n%-*s%s\n", LABEL_WIDTH, "Verdict:", bottleneck_name(diagnosis.verdict));
	print_wrapped("", diagnosis.summary, out);
	print_sentences("Evidence:", &diagnosis.evidence, out);
	print_sentences("Try:", &diagnosis.advice, out);
	VEC_EACH(event, &diagnosis.events_to_add)
		fprintf(out, "%s%s%s",
			event == diagnosis.events_to_add.items ? "Add:      -e " : "", *event,
			event == vec_last(&diagnosis.events_to_add) ? "\n" : ",");
	print_sentences("Note:", &diagnosis.caveats, out);
	fputc('\n', out);
}

static json_t *count_json(const struct count *count)
{
	static const char *const states[] = { "counted", "scaled", "not counted", "not supported" };
	double value = count->value, share = isnan(value) ? 0 : count->running_share;
	json_t *object = json_object();
	json_object_set_new(object, "count", json_number_or_null(value));
	json_object_set_new(object, "source", json_string(count_source_name(count->source)));
	json_object_set_new(object, "state", json_string(states[count->state]));
	json_object_set_new(object, "scaled", json_boolean(count->state == COUNT_SCALED));
	json_object_set_new(object, "running_share", json_number_or_null(share));
	json_object_set_new(object, "deviation", json_number_or_null(count->deviation));
	json_object_set_new(object, "trust", json_string(count_trust_name(count->trust)));
	json_object_set_new(object, "corrected", json_number_or_null(count->corrected));
	if (!isnan(count->noise))
		json_object_set_new(object, "noise", json_number_or_null(count->noise));
	if (!isnan(count->noise + count->deviation))
		json_object_set_new(object, "within_noise", json_boolean(is_within_noise(count)));
	if (count->stand_in)
		json_object_set_new(object, "stand_in", json_text(count->stand_in));
	if (count->lacks_kernel)
		json_object_set_new(object, "user_only", json_true());
	if (count->is_time)
		json_object_set_new(object, "unit", json_string("ns"));
	return object;
}

static json_t *events_json(const struct count_block *block)
{
	json_t *events = json_object();
	VEC_EACH(count, &block->counts) {
		AUTO_FREE char *name = text_printable(count->event);
		// One event may be counted twice, in two groups.
		AUTO_FREE char *numbered =
			xasprintf("%s#%td", name, count - block->counts.items + 1);
		json_object_set_new(events, json_object_get(events, name) ? numbered : name,
				    count_json(count));
	}
	return events;
}

static json_t *sentences_json(const string_vec *list)
{
	json_t *array = json_array();
	VEC_EACH(sentence, list)
		json_array_append_new(array, json_text(*sentence));
	return array;
}

json_t *explain_json(const struct count_block *block)
{
	AUTO_DIAGNOSIS struct diagnosis diagnosis = diagnosis_of(block);
	json_t *to_add = json_array();
	VEC_EACH(event, &diagnosis.events_to_add)
		json_array_append_new(to_add, json_string(*event));
	bool is_simulated = false;
	VEC_EACH(count, &block->counts)
		is_simulated |= count->source == SOURCE_SIMULATED;
	json_t *line = json_object();
	json_object_set_new(line, "title", json_text(block->title));
	json_object_set_new(line, "runs", block->runs ? json_integer(block->runs) : json_null());
	json_object_set_new(line, "elapsed_s", json_number_or_null(block->elapsed_s));
	json_object_set_new(line, "interval_end_s", json_number_or_null(block->interval_end_s));
	json_object_set_new(line, "simulated", json_boolean(is_simulated));
	json_object_set_new(line, "events", events_json(block));
	json_object_set_new(line, "ipc", json_number_or_null(diagnosis.ipc));
	json_object_set_new(line, "verdict", json_string(bottleneck_name(diagnosis.verdict)));
	json_object_set_new(line, "summary", json_string(diagnosis.summary));
	json_object_set_new(line, "evidence", sentences_json(&diagnosis.evidence));
	json_object_set_new(line, "advice", sentences_json(&diagnosis.advice));
	json_object_set_new(line, "events_to_add", to_add);
	json_object_set_new(line, "caveats", sentences_json(&diagnosis.caveats));
	return line;
}
