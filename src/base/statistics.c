#include "base/statistics.h"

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
	size_t count = numbers->count;
	if (!count)
		return NAN;
	numbers_sort(numbers);
	return (numbers->items[(count - 1) / 2] + numbers->items[count / 2]) / 2;
}

// The least of them that this share does not exceed.
static double quantile_of(const number_vec *sorted, double share)
{
	return sorted->items[(size_t)ceil(share * (double)sorted->count) - 1];
}

struct distribution distribution_of(const double *values, size_t count)
{
	if (!count)
		return (struct distribution){ 0, NAN, NAN, NAN, NAN, NAN, NAN, NAN };
	AUTO_VEC number_vec sorted = { xcopy(values, count * sizeof(*values)), count, count };
	// Sums about the median keep the last digits of large counts that barely differ.
	double median = numbers_median(&sorted), sum = 0, squares = 0;
	for (size_t i = 0; i < count; i++)
		sum += values[i] - median;
	double mean = median + sum / (double)count;
	for (size_t i = 0; i < count; i++)
		squares += (values[i] - mean) * (values[i] - mean);
	return (struct distribution){
		.count = count,
		.mean = mean,
		.deviation = count > 1 ? sqrt(squares / (double)(count - 1)) : NAN,
		.least = sorted.items[0],
		.median = median,
		.p90 = quantile_of(&sorted, 0.9),
		.p99 = quantile_of(&sorted, 0.99),
		.most = *vec_last(&sorted),
	};
}
