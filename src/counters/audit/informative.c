#include "counters/audit/informative.h"

#include <math.h>

static bool varies(struct distribution values)
{
	return values.deviation > 1e-9 * fabs(values.mean); // Less is only rounding.
}

double correlation_of(const double *a, const double *b, size_t count)
{
	struct distribution of_a = distribution_of(a, count), of_b = distribution_of(b, count);
	if (!varies(of_a) || !varies(of_b))
		return NAN;
	double products = 0;
	for (size_t i = 0; i < count; i++)
		products += (a[i] - of_a.mean) * (b[i] - of_b.mean);
	return products / (double)(count - 1) / of_a.deviation / of_b.deviation;
}

double fisher_score(const struct distribution *classes, size_t count)
{
	double total = 0, sum = 0, between = 0, within = 0;
	for (size_t i = 0; i < count; i++) {
		total += (double)classes[i].count;
		sum += (double)classes[i].count * classes[i].mean;
	}
	for (size_t i = 0; i < count; i++) {
		between += (double)classes[i].count * pow(classes[i].mean - sum / total, 2);
		within += ((double)classes[i].count - 1) * pow(classes[i].deviation, 2);
	}
	return between == 0 ? 0 : between / within;
}

static double explained_by(const double *covariance, size_t count, size_t variable)
{
	const double *row = &covariance[variable * count];
	double squares = 0;
	for (size_t i = 0; i < count; i++)
		squares += row[i] * row[i];
	return row[variable] > 1e-9 ? squares / row[variable] : 0;
}

size_t pick_informative(double *covariance, size_t count, double wanted, struct pick *picks)
{
	double total = 0, explained = 0;
	for (size_t i = 0; i < count; i++)
		total += covariance[i * count + i];
	size_t picked = 0;
	while (picked < count && explained < wanted * total) {
		size_t best = 0;
		double gain = 0;
		for (size_t i = 0; i < count; i++) {
			double its_gain = explained_by(covariance, count, i);
			if (its_gain > gain * (1 + 1e-9)) {
				best = i;
				gain = its_gain;
			}
		}
		if (gain == 0)
			break;
		explained += gain;
		picks[picked++] = (struct pick){ best, fmin(explained / total, 1) };
		// What is left of the others, once this one is known.
		AUTO_FREE double *row = xcopy(&covariance[best * count], count * sizeof(*row));
		for (size_t i = 0; i < count; i++)
			for (size_t j = 0; j < count; j++)
				covariance[i * count + j] -= row[i] * row[j] / row[best];
	}
	return picked;
}
