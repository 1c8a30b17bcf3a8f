// The arithmetic of an audit. A result that the data cannot give is NAN.
#pragma once
#include "base/statistics.h"

double correlation_of(const double *a, const double *b, size_t count);
// How far apart the classes' means lie, over how widely each class scatters. It is infinite if
// the means differ and nothing scatters.
double fisher_score(const struct distribution *classes, size_t count);

// Extra counts for each disturbance.
struct correction {
	double each;
	// How far off a run is on average, about the usual error, when it was left out of the fit.
	double error_before, error_after;
	bool is_kept;
};

#define NO_CORRECTION ((struct correction){ NAN, NAN, NAN, false })

// Fits each run's error to its disturbances, and keeps the fit only if it clearly helps.
struct correction correction_fit(const double *disturbances, const double *errors, size_t runs);

struct pick {
	size_t index;
	double carried; // The share of all variance that this and the earlier picks explain.
};

// Picks variables until they explain the wanted share, and says how many that took. It uses up
// `covariance`, which has count * count entries.
size_t pick_informative(double *covariance, size_t count, double wanted, struct pick *picks);
