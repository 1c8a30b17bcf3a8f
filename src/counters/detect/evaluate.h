// How well a model tells abnormal runs from healthy ones that it has not seen.
#pragma once
#include "counters/detect/dataset.h"
#include "counters/detect/model.h"
#include "counters/detect/roc.h"

enum { ROC_POINTS = 13 };
extern const double roc_false_alarms[ROC_POINTS];
enum { AT_ONE_IN_1000 = 1, AT_ONE_IN_100 = 4 }; // Indexes of those.

enum side { SIDE_ABOVE, SIDE_BELOW, SIDE_EITHER, SIDES };

struct performance {
	double auc;
	double detection[ROC_POINTS];
};

struct tested_class {
	size_t runs, windows;
	bool is_drawn_by_run;		  // Otherwise the interval draws stretches of its few runs.
	double missing_share, zero_share; // Of its counts.
	double flagged_share;		  // Of its windows, at the model's own threshold.
};

struct evaluation {
	struct tested_class healthy, abnormal;
	struct performance model;
	struct roc_interval auc;
	double run_auc; // By the mean score of each run.
	// The best threshold on one event's mean over a window. It is chosen with hindsight.
	struct performance rival;
	size_t rival_event;
	enum side rival_side;
	struct roc_interval lead;
};

// Gives every other healthy run, or the runs of every other program, to training.
MUST_CHECK struct error *evaluate_split(const struct dataset *data, bool by_program,
					bool *is_training);
// Fails if a run that is to be tested has the very counts of one for training.
MUST_CHECK struct error *evaluate_check_split(const struct dataset *data, const bool *is_training);
size_t evaluate_count_programs(const struct dataset *data); // Of the healthy runs.
// Tests on the labelled runs that are not for training. The dataset must conform to the model.
MUST_CHECK struct error *evaluate(const struct model *model, const struct dataset *data,
				  const bool *is_training, struct evaluation *out);
