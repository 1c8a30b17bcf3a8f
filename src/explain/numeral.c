#include "explain/numeral.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MARKS ".,' "
#define LARGEST 1e30

enum { LONGEST_NUMERAL = 63 };

static const struct numeral no_number = { NAN };

// Most locales group by three, India's by two before the last three, and a few by four.
static bool is_grouped_well(const char *text, const char *end, char mark)
{
	size_t digits = strspn(text, DIGITS);
	if (digits < 1 || digits > 4 || text[0] == '0')
		return false;
	for (text += digits; text < end; text += digits + 1) {
		digits = strspn(text + 1, DIGITS);
		if (*text != mark || digits < 2 || digits > 4)
			return false;
	}
	return digits >= 3;
}

static double value_of(const char *text, const char *point)
{
	char plain[LONGEST_NUMERAL + 1], *to = plain, *end;
	for (; *text; text++)
		if (text == point || !strchr(MARKS, *text))
			*to++ = (char)(text == point ? '.' : *text);
	*to = '\0';
	double value = strtod(plain, &end);
	return end == plain || *end || value > LARGEST ? NAN : value;
}

struct numeral numeral_read(const char *text)
{
	text += text[0] == '+';
	size_t length = strspn(text, DIGITS MARKS);
	bool has_exponent = text[length] == 'e' || text[length] == 'E';
	if (!length || strlen(text) > LONGEST_NUMERAL || (text[length] && !has_exponent))
		return no_number;
	const char *end = text + length, *first = text + strspn(text, DIGITS), *last = end - 1;
	if (first == end)
		return (struct numeral){ value_of(text, NULL) };
	while (!strchr(MARKS, *last))
		last--;

	struct numeral out = { 0 };
	bool may_be_point = strchr(".,", *last) && strchr(text, *last) == last;
	if (may_be_point && first == last && end - last == 4 && first - text <= 3 && !has_exponent)
		out.is_ambiguous = is_grouped_well(text, end, *last);
	const char *point = may_be_point && !out.is_ambiguous ? last : NULL;
	if (first != point && !is_grouped_well(text, point ?: end, *first))
		return no_number;
	out.value = value_of(text, point);
	out.decimals = point ? (unsigned)(end - point - 1) : 0;
	out.decimal_mark = (char)(point ? *point : *first == '.' ? ',' : *first == ',' ? '.' : 0);
	return out;
}

double numeral_fraction(const char *text)
{
	struct numeral numeral = numeral_read(text);
	return numeral.is_ambiguous ? numeral.value / 1000 : numeral.value;
}

bool numeral_is_digits(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}
