// What healthy windows of samples look like, and how strange another one is.
#pragma once
#include "base/statistics.h"
#include "counters/detect/origin.h"

enum {
	LONGEST_WINDOW = 32,
	MOST_FEATURES = 512, // Events times the length of a window.
	MOST_MOVES = 3,
};

// Puts an event's healthy counts between 0 and 1, with their median at 0.5.
struct transform {
	double least, range, power;
	double median;
	double spread; // The standard deviation of the healthy counts, once transformed.
};

struct model {
	struct origin origin;
	struct origin left_out; // The events that were there in training, but of no use.
	struct transform transforms[MOST_EVENTS];
	unsigned window;
	// A one-class SVM with a radial kernel.
	double gamma, rho;
	number_vec weights, vectors;
	double threshold;    // A window that scores above it is anomalous.
	double false_alarms; // The share of healthy windows that should.
};

void model_free(struct model *model); // Accepts NULL.
DEFINE_AUTO(struct model *, model_free)

static inline size_t model_features(const struct model *model)
{
	return model->window * model->origin.events.count;
}

// `counts` is a window: a row of counts for each of its samples.
void model_transform(const struct model *model, const float *counts, double *features);
// 0 on the SVM's boundary, and higher is stranger. NAN if a count is missing.
double model_score(const struct model *model, const float *counts);
// Whether a window of this score is past the threshold by more than `origin`'s noise can explain.
bool model_flags(const struct model *model, const struct origin *origin, const float *counts,
		 double score);
// The events that lie furthest from their healthy counts, as an array of objects with `event`,
// `value`, `usual` and `trust`, which is as `origin` has it. The array is the caller's.
json_t *model_moves(const struct model *model, const struct origin *origin, const float *counts);
double transform_apply(const struct transform *transform, double count);
