#include "audit/statistics.h"

#include <math.h>

enum {
	FEWEST_RUNS = 5,
	FOLDS = 10,
	MOST_FITTED_RUNS = 200, // Each pair of them is looked at.
};

// Among a few runs, a useless correction often gains a little by chance.
#define KEPT_ERROR_SHARE 0.7
#define SMALLEST_CORRECTION 0.01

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

// The median of the slopes between pairs (Theil and Sen), which a few wild runs cannot move.
static double slope_of(const number_vec *x, const number_vec *y)
{
	AUTO_VEC number_vec slopes = { 0 };
	for (size_t i = 0; i < x->count; i++)
		for (size_t j = 0; j < i; j++)
			if (x->items[i] != x->items[j])
				vec_push(&slopes,
					 (y->items[i] - y->items[j]) / (x->items[i] - x->items[j]));
	return numbers_median(&slopes);
}

struct line {
	double slope, offset;
	double level; // The best guess without a slope.
};

// Leaves out the runs of one fold, if there is such a fold.
static struct line fit_line(const double *x, const double *y, size_t runs, size_t fold)
{
	AUTO_VEC number_vec some_x = { 0 }, some_y = { 0 };
	size_t wanted = MIN(runs, (size_t)MOST_FITTED_RUNS);
	for (size_t i = 0; i < wanted; i++) {
		size_t run = i * runs / wanted + (wanted < runs ? i % (runs / wanted) : 0);
		if (run % FOLDS != fold) {
			vec_push(&some_x, x[run]);
			vec_push(&some_y, y[run]);
		}
	}
	struct line line = { .slope = slope_of(&some_x, &some_y),
			     .level = distribution_of(some_y.items, some_y.count).median };
	for (size_t i = 0; !isnan(line.slope) && i < some_y.count; i++)
		some_y.items[i] -= line.slope * some_x.items[i];
	line.offset = numbers_median(&some_y);
	return line;
}

struct correction correction_fit(const double *disturbances, const double *errors, size_t runs)
{
	double each = runs < FEWEST_RUNS ? NAN : fit_line(disturbances, errors, runs, FOLDS).slope;
	if (!isfinite(each))
		return NO_CORRECTION;
	struct correction fit = { .each = each + 0.0 }; // Never -0.
	for (size_t fold = 0; fold < MIN(runs, (size_t)FOLDS); fold++) {
		struct line line = fit_line(disturbances, errors, runs, fold);
		for (size_t i = fold; i < runs; i += FOLDS) {
			double extra = isnan(line.slope) ? 0 : line.slope * disturbances[i];
			fit.error_before += fabs(errors[i] - line.level) / (double)runs;
			fit.error_after += fabs(errors[i] - line.offset - extra) / (double)runs;
		}
	}
	fit.is_kept = each >= SMALLEST_CORRECTION &&
		      fit.error_after < KEPT_ERROR_SHARE * fit.error_before;
	return fit;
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
