// Summaries of numbers, none of which may be NAN. A result that they cannot give is NAN.
#pragma once
#include "base/vec.h"

typedef VEC(double) number_vec;

void numbers_sort(number_vec *numbers);
// Sorts them. Of an even count, the median lies halfway between the middle two.
double numbers_median(number_vec *numbers);

struct distribution {
	size_t count;
	double mean, deviation; // That of a sample, so unknown for a single value.
	double least, median, p90, p99, most;
};

struct distribution distribution_of(const double *values, size_t count);
