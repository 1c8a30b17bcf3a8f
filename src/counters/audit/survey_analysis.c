#include "counters/audit/survey.h"

#include <math.h>

enum { FEWEST_SLICES = 6, MOST_SLICES = 32 };

#define WANTED_SHARE 0.95

static double total_at(const struct growth *growth, double progress)
{
	double from = 0, total = 0;
	for (size_t i = 0; i < growth->progress.count; i++) {
		double to = growth->progress.items[i], next = growth->totals.items[i];
		if (to > progress)
			return total + (next - total) * (progress - from) / (to - from);
		from = to;
		total = next;
	}
	return total;
}

static void add_slices(const struct growth *growth, size_t slices, double *sums)
{
	double end = growth->progress.count ? *vec_last(&growth->progress) : 0, before = 0;
	for (size_t i = 0; i < slices; i++) {
		double after = total_at(growth, end * (double)(i + 1) / (double)slices);
		sums[i] += after - before;
		before = after;
	}
}

// A slice is only worth its name if readings fall inside it.
static size_t count_slices(const struct growth *growths, size_t count)
{
	size_t slices = MOST_SLICES;
	for (size_t i = 0; i < count; i++)
		if (growths[i].progress.count)
			slices = MIN(slices, growths[i].progress.count / 2);
	return slices < FEWEST_SLICES ? 0 : slices;
}

// Fills in the event's counts slice by slice, and says how much of their variance is no mere
// noise: as much as the odd runs share with the even ones (Spearman and Brown).
static double shape_of(const struct survey *survey, const struct growth *runs, double *shape)
{
	double halves[2][MOST_SLICES] = { 0 };
	for (size_t run = 0; run < survey->runs; run++)
		add_slices(&runs[run], survey->slices, halves[run % 2]);
	for (size_t i = 0; i < survey->slices; i++)
		shape[i] = halves[0][i] + halves[1][i];
	double agreement = fmax(correlation_of(halves[0], halves[1], survey->slices), 0);
	return 2 * agreement / (1 + agreement);
}

static void choose_small_set(struct survey *survey, const double *reliabilities)
{
	size_t count = survey->events.count;
	AUTO_FREE double *covariance = xcalloc(count * count, sizeof(*covariance));
	for (size_t i = 0; i < count; i++) {
		for (size_t j = 0; j < count; j++) {
			double correlation = survey->correlations[i * count + j];
			if (!isnan(correlation))
				covariance[i * count + j] =
					correlation * sqrt(reliabilities[i] * reliabilities[j]);
		}
	}
	AUTO_FREE struct pick *picks = xcalloc(count, sizeof(*picks));
	size_t picked = pick_informative(covariance, count, WANTED_SHARE, picks);
	for (size_t i = 0; i < picked; i++) {
		survey->events.items[picks[i].index].rank = i + 1;
		survey->events.items[picks[i].index].carried = picks[i].carried;
	}
}

void survey_analyse(struct survey *survey, const struct growth *growths)
{
	size_t count = survey->events.count;
	survey->slices = count_slices(growths, count * survey->runs);
	AUTO_FREE double(*shapes)[MOST_SLICES] = xcalloc(count, sizeof(*shapes));
	AUTO_FREE double *reliabilities = xcalloc(count, sizeof(*reliabilities));
	for (size_t i = 0; i < count; i++) {
		const struct growth *runs = &growths[i * survey->runs];
		AUTO_VEC number_vec totals = { 0 };
		for (const struct growth *run = runs; run < runs + survey->runs; run++)
			if (run->totals.count)
				vec_push(&totals, *vec_last(&run->totals));
		survey->events.items[i].totals = distribution_of(totals.items, totals.count);
		survey->events.items[i].carried = NAN;
		reliabilities[i] = shape_of(survey, runs, shapes[i]);
	}
	survey->correlations = xcalloc(count * count, sizeof(*survey->correlations));
	for (size_t i = 0; i < count; i++)
		for (size_t j = 0; j < count; j++)
			survey->correlations[i * count + j] =
				correlation_of(shapes[i], shapes[j], survey->slices);
	choose_small_set(survey, reliabilities);
}

enum count_trust survey_verdict(const struct surveyed_event *entry)
{
	if (!entry->totals.count)
		return TRUST_UNSUPPORTED;
	return entry->totals.least == entry->totals.most ? TRUST_EXACT : TRUST_NOISY;
}
