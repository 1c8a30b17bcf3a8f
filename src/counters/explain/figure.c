#include "counters/explain/figure.h"

#include "base/number.h"

#include <math.h>
#include <string.h>

#define LARGEST 1e30

static double read_with(const char *text, char decimal_mark)
{
	double value;
	bool is_sound = number_parse(text, decimal_mark, &value) && value >= 0 && value < LARGEST;
	return is_sound ? value : NAN;
}

struct figure figure_read(const char *text)
{
	double by_point = read_with(text, '.');
	if (!strpbrk(text, ".,"))
		return (struct figure){ by_point };
	double by_comma = read_with(text, ',');
	char mark = isnan(by_comma) || by_point > by_comma ? '.' : ',';
	return (struct figure){ fmax(by_point, by_comma), !isnan(by_point) && !isnan(by_comma),
				mark, strchr(text, mark) != NULL };
}

double figure_fraction(const char *text)
{
	struct figure figure = figure_read(text);
	return figure.is_ambiguous ? figure.value / 1000 : figure.value;
}

bool figure_is_digits(const char *text)
{
	return *text && !text[strspn(text, DIGITS)];
}
