// Learns a model from healthy runs.
#pragma once
#include "counters/detect/dataset.h"
#include "counters/detect/model.h"

struct training_settings {
	unsigned window;
	double false_alarms;
	double nu; // The share of the training windows that the SVM may leave outside.
};

#define DEFAULT_TRAINING                                      \
	{                                                     \
		.window = 4, .false_alarms = 0.01, .nu = 0.05 \
	}

struct training_report {
	size_t runs, windows;
	size_t fitted, held_out; // Windows, after subsampling.
	size_t held_out_runs;	 // 0 if there were too few, and stretches of each were held out.
};

// From the runs that are chosen. Events that were never counted in them, or that an audit found
// dead, are dropped from the dataset.
MUST_CHECK struct error *train_model(struct dataset *data, const bool *is_chosen,
				     const struct training_settings *settings, struct model **out,
				     struct training_report *report);
