#include "detect/statistics.h"

#include <math.h>

static int compare_numbers(const void *a, const void *b)
{
	return COMPARE(*(const double *)a, *(const double *)b);
}

void numbers_sort(number_vec *numbers)
{
	vec_sort(numbers, compare_numbers);
}

double numbers_median(number_vec *numbers)
{
	numbers_sort(numbers);
	return numbers->count ? numbers->items[numbers->count / 2] : NAN;
}

size_t random_below(uint64_t *state, size_t bound)
{
	++*state;
	return hash_mix(hash_mix(hash_mix(0, *state), 1), 2) % bound;
}
