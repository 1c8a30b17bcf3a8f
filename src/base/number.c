#include "base/number.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#define DIGITS "0123456789"

static size_t group_mark_length(const char *text, char decimal_mark)
{
	static const char *const marks[] = { " ",      "'",	 "\xa0",  "\u00a0",
					     "\u2009", "\u2019", "\u202f" };
	if (*text == (decimal_mark == '.' ? ',' : '.'))
		return 1;
	for (size_t i = 0; *text && i < LENGTH(marks); i++)
		if (text_starts_with(text, marks[i]))
			return strlen(marks[i]);
	return 0;
}

bool number_parse(const char *text, char decimal_mark, double *out)
{
	char plain[64], *next = plain, *end;
	if (strlen(text) >= sizeof(plain))
		return false;
	if (*text == '-' || *text == '+')
		*next++ = *text++;
	size_t digits = strspn(text, DIGITS), mark;
	if (!digits && !(*text == decimal_mark && isdigit((unsigned char)text[1])))
		return false;
	bool may_be_grouped = digits <= 3 && *text != '0', is_grouped = false;
	next = mempcpy(next, text, digits);
	text += digits;
	while (may_be_grouped && (mark = group_mark_length(text, decimal_mark))) {
		digits = strspn(text + mark, DIGITS);
		if (digits != 3 && digits != 2) // India groups by two, but for the last three.
			return false;
		next = mempcpy(next, text + mark, digits);
		text += mark + digits;
		is_grouped = true;
	}
	if (is_grouped && digits != 3)
		return false;
	if (*text == decimal_mark) {
		*next++ = '.';
		text++;
	}
	if (text[strspn(text, DIGITS "eE+-")])
		return false;
	memcpy(next, text, strlen(text) + 1);
	*out = strtod(plain, &end);
	return !*end && isfinite(*out);
}
