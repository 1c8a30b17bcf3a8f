// Order statistics, and random choices that are the same in every run.
#pragma once
#include "base/vec.h"

typedef VEC(double) number_vec;

void numbers_sort(number_vec *numbers);	    // None may be NAN.
double numbers_median(number_vec *numbers); // Sorts them. NAN if there are none.
size_t random_below(uint64_t *state, size_t bound);
