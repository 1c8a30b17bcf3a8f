#include "counters/explain/row.h"

#include "base/json.h"
#include "counters/explain/figure.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

struct saved_row row_new(enum row_form form)
{
	return (struct saved_row){
		.form = form, .time_s = NAN, .running_share = 1, .mean_error = NAN
	};
}

bool row_copy(char *field, size_t size, const char *text)
{
	return text && memccpy(field, text, '\0', size);
}

bool row_is_absent(const char *value)
{
	return strcmp(value, "<not counted>") == 0 || strcmp(value, "<not supported>") == 0;
}

bool row_is_unit(const char *word)
{
	static const char *const units[] = { "msec",   "ms",  "usec",  "us",	 "ns",
					     "Joules", "mJ",  "Watts", "mWatts", "MiB",
					     "MB",     "KiB", "Bytes", "bytes",	 "MHz",
					     "M",      "C",   "'C",    "V",	 "rpm" };
	for (size_t i = 0; i < LENGTH(units); i++)
		if (strcmp(word, units[i]) == 0)
			return true;
	return false;
}

bool row_is_event(const char *text)
{
	return (isalpha((uint8_t)text[0]) || text[0] == '_') && !strpbrk(text, " \t");
}

bool row_is_group_of_cpus(const char *part)
{
	return (part[0] == 'S' || part[0] == 'N') && isdigit((uint8_t)part[1]) &&
	       !part[strspn(part, DIGITS "SDCLIN-")];
}

// perf writes the locale's decimal comma even here, and its metrics are not always valid JSON.
static json_t *load_repaired(const char *line)
{
	AUTO_FREE char *text = xstrdup(line);
	bool is_quoted = false;
	for (char *at = text; *at; at++) {
		if (is_quoted && at[0] == '\\' && at[1]) {
			at++;
		} else if (*at == '"') {
			is_quoted = !is_quoted;
		} else if (!is_quoted && at[0] == ',' && isdigit((uint8_t)at[1])) {
			*at = '.';
		} else if (!is_quoted && text_starts_with(at, ", \"metric-value\" :")) {
			at[0] = '}';
			at[1] = '\0';
		}
	}
	return json_loads(text, JSON_DECODE_INT_AS_REAL | JSON_DISABLE_EOF_CHECK, NULL);
}

static double number_at(const json_t *object, const char *key)
{
	const json_t *value = json_object_get(object, key);
	if (json_is_string(value))
		return figure_fraction(json_string_value(value));
	return json_is_number(value) ? json_number_value(value) : NAN;
}

static const char *string_at(const json_t *object, const char *key)
{
	return json_string_value(json_object_get(object, key));
}

bool row_from_json(const char *line, struct saved_row *out)
{
	static const char *const parts[] = { "cpu", "core",   "cache", "cluster",
					     "die", "socket", "node",  "thread" };
	if (line[0] != '{')
		return false;
	AUTO_JSON json_t *object = load_repaired(line);
	*out = row_new(ROW_JSON);
	out->is_surely_perfs = true;
	out->time_s = number_at(object, "interval");
	out->mean_error = number_at(object, "variance") / 100;
	out->running_share = fmin(number_at(object, "pcnt-running") / 100, 1);
	for (size_t i = 0; i < LENGTH(parts); i++)
		if (string_at(object, parts[i]))
			snprintf(out->part, sizeof(out->part), "%s %s", parts[i],
				 string_at(object, parts[i]));
	const char *value = string_at(object, "counter-value");
	AUTO_FREE char *number = value ? NULL : xasprintf("%f", number_at(object, "counter-value"));
	return ROW_SET(out->event, string_at(object, "event")) && out->event[0] &&
	       ROW_SET(out->unit, string_at(object, "unit") ?: "") &&
	       ROW_SET(out->value, value ?: number);
}
