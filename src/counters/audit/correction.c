#include "counters/audit/correction.h"

#include "base/statistics.h"

#include <math.h>

enum {
	FEWEST_RUNS = 5,
	FOLDS = 10,
	NO_FOLD = FOLDS,
	MOST_FITTED_RUNS = 200, // Each pair of them is looked at.
};

// Among a few runs, a useless correction often gains a little by chance.
#define KEPT_ERROR_SHARE 0.7
#define SMALLEST_CORRECTION 0.01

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

// Leaves out the runs of one fold.
static struct line fit_line(const double *x, const double *y, size_t runs, size_t fold)
{
	AUTO_VEC number_vec some_x = { 0 }, some_y = { 0 };
	size_t wanted = MIN(runs, (size_t)MOST_FITTED_RUNS);
	for (size_t i = 0; i < wanted; i++) {
		// An even stride could fall into one fold alone.
		size_t run = i * runs / wanted + i % (runs / wanted);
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
	if (runs < FEWEST_RUNS)
		return NO_CORRECTION;
	double each = fit_line(disturbances, errors, runs, NO_FOLD).slope;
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
