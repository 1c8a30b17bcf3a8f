// [time] [part [cpus]] count [unit] event [cgroup] [# metric] [( +- error% )] [(running%)]
#include "base/text.h"
#include "counters/explain/figure.h"
#include "counters/explain/lines.h"
#include "counters/explain/row.h"

#include <ctype.h>
#include <math.h>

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
	while (end[0] == ' ' && isdigit((uint8_t)end[1])) // A space may part thousands.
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
	out->is_surely_perfs = !isnan(out->time_s) || row_is_absent(out->value) || *rest == '#';
	if (*rest && !strchr("#([", *rest))
		take_word(&rest); // A cgroup.
	bool is_prose = *rest && !strchr("#([", *rest);
	read_percentages(rest, out);
	return !is_prose;
}
