// [time] [part [cpus]] count unit event [cgroup] [error%] nanoseconds running% [metric unit]
// perf quotes nothing, so a decimal comma or a comma in an event's name makes more fields.
#include "base/text.h"
#include "counters/explain/figure.h"
#include "counters/explain/lines.h"
#include "counters/explain/row.h"

#include <ctype.h>
#include <math.h>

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
	    strspn(next, DIGITS) == 2 && (!next[2] || next[2] == '%')) {
		AUTO_FREE char *whole = text;
		text = xasprintf("%s,%s", whole, field(fields, (*at)++));
	}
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
	row->is_surely_perfs = share <= 1;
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
		if (read_with(line, separator, takes_any_value, out) && out->is_surely_perfs)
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
	       (read_with(line, "\t", false, out) && out->is_surely_perfs);
}

bool row_from_miscounted(const char *line, struct saved_row *out)
{
	return read_whole_row(line, true, out);
}
