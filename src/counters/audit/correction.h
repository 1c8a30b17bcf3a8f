// How many extra counts each disturbance adds, and whether taking them off helps.
#pragma once
#include "base/macros.h"

// A number that the runs cannot give is NAN.
struct correction {
	double each;
	// How far off a run is on average, about the usual error, when it was left out of the fit.
	double error_before, error_after;
	bool is_kept;
};

#define NO_CORRECTION ((struct correction){ NAN, NAN, NAN, false })

// Fits each run's error to its disturbances, and keeps the fit only if it clearly helps.
struct correction correction_fit(const double *disturbances, const double *errors, size_t runs);
