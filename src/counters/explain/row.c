#include "counters/explain/row.h"

#include "base/json.h"
#include "base/text.h"
#include "counters/explain/figure.h"
#include "counters/explain/lines.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define ROW_SET(field, text) row_copy(field, sizeof(field), text)

static struct saved_row row_new(enum row_form form)
{
	return (struct saved_row){
		.form = form, .time_s = NAN, .running_share = 1, .mean_error = NAN
	};
}

// False if it does not fit.
static bool row_copy(char *field, size_t size, const char *text)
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
	return TEXT_INDEX(word, units) >= 0;
}

static bool row_is_event(const char *text)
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
	const char *text = json_string_value(json_object_get(object, key));
	return text ? figure_fraction(text) : json_number_at(object, key);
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
	out->is_surely_from_perf = true;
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

// perf's default form:
// [time] [part [cpus]] count [unit] event [cgroup] [# metric] [( +- error% )] [(running%)]

#define BLANKS " \t"

enum { TIME_DECIMALS = 9, LONGEST_THREAD_NAME = 32 };

static char *take_word(char **rest)
{
	char *word = *rest, *end = word + strcspn(word, BLANKS);
	*rest = end + strspn(end, BLANKS);
	*end = '\0';
	return word;
}

static bool ends_word(char letter)
{
	return !letter || strchr(BLANKS, letter);
}

static bool starts_with_time(const char *text)
{
	size_t whole = strspn(text, DIGITS);
	return whole && text[whole] == '.' && strspn(text + whole + 1, DIGITS) == TIME_DECIMALS;
}

// Where "name-1234" ends, if the text starts with one. The name may hold spaces.
static char *end_of_thread(char *text)
{
	for (char *at = text; *at && at < text + LONGEST_THREAD_NAME; at++) {
		size_t digits = *at == '-' ? strspn(at + 1, DIGITS) : 0;
		char *end = at + 1 + digits, *next = end + strspn(end, BLANKS);
		if (digits && next > end && (isdigit((uint8_t)*next) || *next == '<'))
			return end;
	}
	return NULL;
}

static bool take_part(char **rest, struct saved_row *row)
{
	char *text = *rest;
	if (text_starts_with(text, "CPU") && isdigit((uint8_t)text[3]))
		return ROW_SET(row->part, take_word(rest));
	if (strchr("SN", text[0]) && ends_word(text[strspn(text, DIGITS "SDCLIN-")]))
		return ROW_SET(row->part, take_word(rest)) && row_is_group_of_cpus(row->part) &&
		       figure_is_digits(take_word(rest));
	char *end = end_of_thread(text);
	if (!end)
		return true;
	*end = '\0';
	*rest = end + 1 + strspn(end + 1, BLANKS);
	return ROW_SET(row->part, text);
}

static bool take_value(char **rest, struct saved_row *row)
{
	char *text = *rest, *end = text + strcspn(text, BLANKS);
	if (text_starts_with(text, "<not "))
		end += 1 + strcspn(end + 1, BLANKS);
	else if (!isdigit((uint8_t)text[0]))
		return false;
	while (end[0] == ' ' && isdigit((uint8_t)end[1])) // A space may separate thousands.
		end += 1 + strcspn(end + 1, BLANKS);
	*rest = end + strspn(end, BLANKS);
	*end = '\0';
	return ROW_SET(row->value, text);
}

// Old versions put the running share in square brackets.
static void read_percentages(char *rest, struct saved_row *row)
{
	for (char *open; (open = strpbrk(rest, "(["));) {
		rest = open + 1 + strspn(open + 1, " ");
		bool is_error = text_starts_with(rest, "+-");
		char *number = is_error ? rest + 2 + strspn(rest + 2, " ") : rest;
		char *end = number + strspn(number, DIGITS ".,");
		if (*end != '%')
			continue;
		*end = '\0';
		rest = end + 1;
		if (is_error)
			row->mean_error = figure_fraction(number) / 100;
		else
			row->running_share = fmin(figure_fraction(number) / 100, 1);
	}
}

bool row_from_text(const char *line, struct saved_row *out)
{
	AUTO_FREE char *copy = xstrdup(line);
	char *rest = lines_trim(copy);
	*out = row_new(ROW_TEXT);
	if (starts_with_time(rest))
		out->time_s = figure_fraction(take_word(&rest));
	if (!*rest || !take_part(&rest, out) || !take_value(&rest, out))
		return false;
	const char *word = take_word(&rest);
	if (row_is_unit(word) && ROW_SET(out->unit, word))
		word = take_word(&rest);
	if (!row_is_event(word) || !ROW_SET(out->event, word))
		return false;
	out->is_surely_from_perf = !isnan(out->time_s) || row_is_absent(out->value) || *rest == '#';
	if (*rest && !strchr("#([", *rest))
		take_word(&rest); // A cgroup.
	bool is_prose = *rest && !strchr("#([", *rest);
	read_percentages(rest, out);
	return !is_prose;
}

// The form of -x:
// [time] [part [cpus]] count unit event [cgroup] [error%] nanoseconds running% [metric unit]
// perf quotes nothing, so a decimal comma or a comma in an event's name makes more fields.

enum { MOST_FIELDS = 48, LONGEST_SEPARATOR = 8, MOST_GUESSES = 8 };

struct fields {
	const char *separator;
	char *items[MOST_FIELDS];
	size_t count;
};

static const char *field(const struct fields *fields, size_t index)
{
	return index < fields->count ? fields->items[index] : "";
}

// Quotes are a spreadsheet's, if the file has been through one.
static void split(char *text, struct fields *fields)
{
	for (char *end = text; end && fields->count < MOST_FIELDS;) {
		char *quote = text[0] == '"' ? strchr(++text, '"') : NULL;
		if (quote)
			*quote = '\0';
		end = strstr(quote ? quote + 1 : text, fields->separator);
		if (end)
			*end = '\0';
		fields->items[fields->count++] = lines_trim(text);
		text = end ? end + strlen(fields->separator) : NULL;
	}
}

static bool is_value(const char *text)
{
	return row_is_absent(text) || !isnan(figure_read(text).value);
}

static bool is_fraction_of(const struct fields *fields, size_t whole)
{
	bool is_mark = strcmp(fields->separator, ",") == 0 || strcmp(fields->separator, ".") == 0;
	return is_mark && figure_is_digits(field(fields, whole)) &&
	       figure_is_digits(field(fields, whole + 1)) && strlen(field(fields, whole + 1)) == 2;
}

static bool read_up_to_value(const struct fields *fields, size_t value, struct saved_row *row)
{
	size_t at = 0;
	const char *first = field(fields, 0);
	if (at < value && strcmp(first, "summary") == 0)
		at++;
	else if (at < value && strpbrk(first, ".,") && is_value(first))
		row->time_s = figure_fraction(field(fields, at++));
	if (at < value && !figure_is_digits(field(fields, at))) {
		if (!ROW_SET(row->part, field(fields, at)))
			return false;
		at += 1 + row_is_group_of_cpus(row->part);
	}
	if (at == value)
		return ROW_SET(row->value, field(fields, value));
	AUTO_FREE char *joined =
		xasprintf("%s%s%s", field(fields, at), fields->separator, field(fields, value));
	return at + 1 == value && is_fraction_of(fields, at) && ROW_SET(row->value, joined);
}

static bool has_open_slash(const char *event)
{
	const char *slash = strchr(event, '/');
	return slash && !strchr(slash + 1, '/') && !text_starts_with(event, "mem:");
}

static bool read_event(const struct fields *fields, size_t *at, struct saved_row *row)
{
	bool may_be_in_names =
		strlen(fields->separator) == 1 && strchr(":-_/=", fields->separator[0]);
	bool fits = ROW_SET(row->event, field(fields, (*at)++));
	while (fits && *at < fields->count &&
	       (has_open_slash(row->event) ||
		(may_be_in_names && !isdigit((uint8_t)field(fields, *at)[0])))) {
		AUTO_FREE char *longer =
			xasprintf("%s%s%s", row->event, fields->separator, field(fields, (*at)++));
		fits = ROW_SET(row->event, longer);
	}
	return fits && row_is_event(row->event);
}

static double read_percentage(const struct fields *fields, size_t *at)
{
	AUTO_FREE char *text = xstrdup(field(fields, (*at)++));
	const char *next = field(fields, *at);
	if (strcmp(fields->separator, ",") == 0 && figure_is_digits(text) &&
	    strspn(next, DIGITS) == 2 && (!next[2] || next[2] == '%'))
		text_append(&text, ",", field(fields, (*at)++));
	text[strcspn(text, "%")] = '\0';
	return figure_fraction(text) / 100;
}

static void read_after_event(const struct fields *fields, size_t at, struct saved_row *row)
{
	if (!isdigit((uint8_t)field(fields, at)[0]))
		at++; // A cgroup.
	if (strchr(field(fields, at), '%') || strchr(field(fields, at + 1), '%'))
		row->mean_error = read_percentage(fields, &at);
	if (!is_value(field(fields, at++)))
		return;
	double share = read_percentage(fields, &at);
	row->is_surely_from_perf = share <= 1;
	row->running_share = fmin(share, 1);
}

static bool read_with(const char *line, const char *separator, bool takes_any_value,
		      struct saved_row *row)
{
	if (!strstr(line, separator))
		return false;
	AUTO_FREE char *copy = xstrdup(line + strspn(line, " \t"));
	for (char *gap = copy; separator[0] == ' ' && (gap = strstr(gap, "<not ")); gap++)
		gap[strlen("<not")] = '\n'; // Kept from being split.
	struct fields fields = { separator };
	split(copy, &fields);
	for (size_t at = 0; at + 2 < fields.count; at++) {
		char *gap = strchr(fields.items[at], '\n');
		if (gap)
			*gap = ' ';
		const char *unit = field(&fields, at + 1);
		bool fits = takes_any_value ? !*unit || row_is_unit(unit)
					    : is_value(field(&fields, at)) &&
						      (!*unit || row_is_event(unit));
		if (!fits || !row_is_event(field(&fields, at + 2)))
			continue;
		*row = row_new(ROW_SEPARATED);
		size_t next = at + 2;
		if (!read_up_to_value(&fields, at, row) || !ROW_SET(row->unit, unit) ||
		    !read_event(&fields, &next, row))
			return false;
		read_after_event(&fields, next, row);
		return true;
	}
	return false;
}

// The separator stands on both sides of the nanoseconds, which a percentage follows.
static bool separator_before(const char *line, const char *number, char *separator)
{
	size_t whole = strspn(number, DIGITS), length = 0;
	if (!whole || !number[whole] || !strchr(".,", number[whole]) ||
	    strspn(number + whole + 1, DIGITS) != 2)
		return false;
	const char *at = number;
	for (; at > line && !isdigit((uint8_t)at[-1]) && length <= LONGEST_SEPARATOR; at--)
		length++;
	if (!length || length > LONGEST_SEPARATOR)
		return false;
	*(char *)mempcpy(separator, at, length) = '\0';
	while (at > line && isdigit((uint8_t)at[-1]))
		at--;
	return (size_t)(at - line) > length && memcmp(at - length, separator, length) == 0;
}

static bool read_whole_row(const char *line, bool takes_any_value, struct saved_row *out)
{
	char separator[LONGEST_SEPARATOR + 1];
	unsigned guesses = 0;
	for (const char *at = line; *at && guesses < MOST_GUESSES;
	     at += MAX(strspn(at, DIGITS), 1)) {
		if (!separator_before(line, at, separator))
			continue;
		if (read_with(line, separator, takes_any_value, out) && out->is_surely_from_perf)
			return true;
		guesses++;
	}
	return false;
}

bool row_from_separated(const char *line, struct saved_row *out)
{
	if (read_whole_row(line, false, out))
		return true;
	// Old versions end the row at the event, and spreadsheets drop the percentage's zeros.
	return read_with(line, ";", false, out) || read_with(line, "|", false, out) ||
	       read_with(line, ",", false, out) ||
	       (read_with(line, "\t", false, out) && out->is_surely_from_perf);
}

bool row_from_miscounted(const char *line, struct saved_row *out)
{
	return read_whole_row(line, true, out);
}
