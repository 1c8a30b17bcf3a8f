// Numbers that are not negative, in any locale's notation: 1,234.5  1.234,5  1 234,5  12,34,567
// 1'234  1.2E+9
#pragma once
#include <stdbool.h>

#define DIGITS "0123456789"

struct numeral {
	double value; // NAN if the text is no number.
	// As in 1.234, the one mark may part thousands or begin a fraction. The other fields take
	// it for the first; the second is a thousandth of that.
	bool is_ambiguous;
	char decimal_mark; // That of the notation, be it used or implied by the other mark; or 0.
	unsigned decimals;
};

struct numeral numeral_read(const char *text);
// For a number that is known to have no thousands marks, such as a share or a time.
double numeral_fraction(const char *text);
bool numeral_is_digits(const char *text);
