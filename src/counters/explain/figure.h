// A number from perf's output, whose locale is not known beforehand.
#pragma once
#include <stdbool.h>

#define DIGITS "0123456789"

struct figure {
	double value; // NAN if the text is no number, or a negative one.
	// As in 1.234, the one mark may separate thousands or begin a fraction. The other fields
	// take it for the first; the second is a thousandth of that.
	bool is_ambiguous;
	char decimal_mark; // That of the notation, be it used or implied by the other mark; or 0.
	bool has_fraction;
};

struct figure figure_read(const char *text);
// For a number that is known to have no thousands marks, such as a share or a time.
double figure_fraction(const char *text);
bool figure_is_digits(const char *text);
