// How much an event says: beside other events, or about the label of a run. A result that the data
// cannot give is NAN.
#pragma once
#include "base/statistics.h"

double correlation_of(const double *a, const double *b, size_t count);
// How far apart the classes' means lie, over how widely each class scatters. It is infinite if the
// means differ and nothing scatters.
double fisher_score(const struct distribution *classes, size_t count);

struct pick {
	size_t index;
	double carried; // The share of all variance that this and the earlier picks explain.
};

// Picks variables until they explain the wanted share, and says how many that took. It uses up
// `covariance`, which has count * count entries.
size_t pick_informative(double *covariance, size_t count, double wanted, struct pick *picks);
