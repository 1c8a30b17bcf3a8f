#include "report/anomalies.h"

#include <string.h>

enum { SHOWN_ANOMALIES = 20, SHOWN_FRAMES = 8 };

static const char *text_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key)) ?: "";
}

static double number_at(const json_t *object, const char *key)
{
	return json_number_value(json_object_get(object, key));
}

static struct short_text amount(double value)
{
	struct short_text out;
	snprintf(out.text, sizeof(out.text), "%.3g", value);
	return value >= 100 && value < 1e18 ? text_count((uint64_t)(value + 0.5)) : out;
}

char *anomaly_describe_moves(const json_t *moved)
{
	AUTO_FREE char *text = NULL;
	size_t i;
	const json_t *move;
	json_array_foreach(moved, i, move) {
		double value = number_at(move, "value"), usual = number_at(move, "usual");
		const char *trust = text_at(move, "trust");
		bool is_doubtful = strcmp(trust, "noisy") == 0 || strcmp(trust, "dead") == 0;
		AUTO_FREE char *phrase = xasprintf(
			"%s %s to %s (usually %s%s%s)", text_at(move, "event"),
			value < usual ? "fell" : "rose", amount(value).text, amount(usual).text,
			is_doubtful ? "; the audit found it " : "", is_doubtful ? trust : "");
		text_append(&text, ", ", phrase);
	}
	return text_printable(text ?: "");
}

char *anomaly_describe_stack(const json_t *stack)
{
	AUTO_FREE char *text = NULL;
	for (size_t i = 0; i < MIN(json_array_size(stack), SHOWN_FRAMES); i++)
		text_append(&text, " < ", json_string_value(json_array_get(stack, i)) ?: "?");
	return text_printable(text ?: "");
}

static void print_anomaly(const json_t *anomaly, FILE *out)
{
	AUTO_FREE char *line = xasprintf(
		"%s  %s, thread %.0f: %.0f anomalous windows in %s, score %.2f (threshold %.2f), %s counts",
		text_at(anomaly, "time"), text_at(anomaly, "program"), number_at(anomaly, "tid"),
		number_at(anomaly, "windows"),
		DURATION(number_at(anomaly, "elapsed_ms") * NS_PER_MS), number_at(anomaly, "score"),
		number_at(anomaly, "threshold"), text_at(anomaly, "source"));
	AUTO_FREE char *printable = text_printable(line);
	AUTO_FREE char *moves = anomaly_describe_moves(json_object_get(anomaly, "moved"));
	AUTO_FREE char *stack = anomaly_describe_stack(json_object_get(anomaly, "stack"));
	fprintf(out, "\n%s\n    %s\n    %s\n", printable, moves, stack);
}

static int compare_longest_first(const void *a, const void *b)
{
	const json_t *const *left = a, *const *right = b;
	return COMPARE(number_at(*right, "windows"), number_at(*left, "windows"))
		       ?: COMPARE(number_at(*left, "id"), number_at(*right, "id"));
}

void anomalies_print_text(const json_t *anomalies, FILE *out)
{
	size_t found = json_array_size(anomalies);
	AUTO_FREE const json_t **sorted = xcalloc(found, sizeof(json_t *));
	for (size_t i = 0; i < found; i++)
		sorted[i] = json_array_get(anomalies, i);
	qsort(sorted, found, sizeof(json_t *), compare_longest_first);
	fprintf(out, "%zu anomal%s in counts, the longest first:\n", found,
		found == 1 ? "y" : "ies");
	for (size_t i = 0; i < MIN(found, SHOWN_ANOMALIES); i++)
		print_anomaly(sorted[i], out);
	if (found > SHOWN_ANOMALIES)
		fprintf(out, "\n--format=json lists the other %zu too.\n", found - SHOWN_ANOMALIES);
}

void anomalies_print_json(const json_t *anomalies, FILE *out)
{
	for (size_t i = 0; i < json_array_size(anomalies); i++)
		json_print_line(json_array_get(anomalies, i), out);
}
