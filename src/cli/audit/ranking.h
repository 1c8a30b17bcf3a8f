// Which events best tell healthy samples from abnormal ones.
#pragma once
#include "counters/audit/finding.h"
#include "counters/detect/dataset.h"

struct separation {
	const char *event;  // Borrowed from the dataset.
	const char *source; // NULL if the files do not say.
	struct distribution healthy, abnormal;
	double score; // Fisher's.
};

typedef VEC(struct separation) separation_vec;

// Fills in an empty ranking, the best first. Fails unless each run has a label, and both occur.
MUST_CHECK struct error *ranking_make(const struct dataset *data, separation_vec *out);
