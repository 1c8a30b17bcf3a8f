#include "counters/detect/model.h"

#include <math.h>

#define NOTABLE_DEVIATIONS 2.0
#define NEGLIGIBLE_EXPONENT 30.0

void model_free(struct model *model)
{
	if (!model)
		return;
	origin_clear(&model->origin);
	origin_clear(&model->left_out);
	vec_free(&model->weights);
	vec_free(&model->vectors);
	free(model);
}

double transform_apply(const struct transform *transform, double count)
{
	double scaled = (count - transform->least) / transform->range;
	// A small power would squash all that lies beyond the healthy counts back among them.
	if (scaled > 1)
		return 1 + log(scaled) * fmax(transform->power, 1);
	return scaled < 0 ? -log1p(-scaled) : pow(scaled, transform->power);
}

void model_transform(const struct model *model, const float *counts, double *features)
{
	for (size_t i = 0; i < model_features(model); i++)
		features[i] = transform_apply(&model->transforms[i % model->origin.events.count],
					      counts[i]);
}

// libsvm's own decision value is the same for all windows that are far from the healthy ones, since
// the kernel underflows. Its logarithm, summed with care, keeps them in order.
double model_score(const struct model *model, const float *counts)
{
	double features[MOST_FEATURES], nearest = INFINITY, sum = 0;
	size_t width = model_features(model);
	for (size_t i = 0; i < width; i++)
		if (isnan(counts[i]))
			return NAN;
	model_transform(model, counts, features);
	for (size_t v = 0; v < model->weights.count; v++) {
		const double *vector = model->vectors.items + v * width;
		double exponent = 0;
		for (size_t i = 0; i < width; i++)
			exponent += (features[i] - vector[i]) * (features[i] - vector[i]);
		exponent *= model->gamma;
		if (exponent < nearest) {
			sum *= exp(exponent - nearest);
			nearest = exponent;
		}
		if (exponent - nearest < NEGLIGIBLE_EXPONENT)
			sum += model->weights.items[v] * exp(nearest - exponent);
	}
	return log(model->rho / sum) + nearest;
}

// The count, moved as far towards the healthy median as chance alone could have moved it away.
static double discount_noise(const struct model *model, const struct origin *origin,
			     const float *counts, size_t feature)
{
	size_t event = feature % model->origin.events.count;
	double usual = model->transforms[event].median;
	double margin = noise_at(origin->noise[event], usual);
	return fmin(fmax(usual, counts[feature] - margin), counts[feature] + margin);
}

bool model_flags(const struct model *model, const struct origin *origin, const float *counts,
		 double score)
{
	if (!(score > model->threshold))
		return false;
	float discounted[MOST_FEATURES] = { 0 };
	bool is_same = true;
	for (size_t i = 0; i < model_features(model); i++) {
		discounted[i] = (float)discount_noise(model, origin, counts, i);
		is_same &= discounted[i] == counts[i];
	}
	return is_same || model_score(model, discounted) > model->threshold;
}

struct event_move {
	size_t event;
	double deviations; // From the healthy median.
	double value;
};

// That of the window's sample in which the event lies furthest out.
static struct event_move find_move(const struct model *model, const struct origin *origin,
				   const float *counts, size_t event)
{
	const struct transform *transform = &model->transforms[event];
	double centre = transform_apply(transform, transform->median);
	struct event_move move = { event };
	for (size_t i = event; i < model_features(model); i += model->origin.events.count) {
		double place = transform_apply(transform, discount_noise(model, origin, counts, i));
		double deviations = fabs(place - centre) / transform->spread;
		if (deviations >= move.deviations)
			move = (struct event_move){ event, deviations, counts[i] };
	}
	return move;
}

static int furthest_first(const void *left, const void *right)
{
	const struct event_move *a = left, *b = right;
	return COMPARE(b->deviations, a->deviations) ?: COMPARE(a->event, b->event);
}

json_t *model_moves(const struct model *model, const struct origin *origin, const float *counts)
{
	size_t events = model->origin.events.count;
	struct event_move moves[MOST_EVENTS] = { 0 };
	for (size_t event = 0; event < events; event++)
		moves[event] = find_move(model, origin, counts, event);
	qsort(moves, events, sizeof(*moves), furthest_first);
	// The furthest is always named, and others only if they are notable beside it.
	double notable = fmax(NOTABLE_DEVIATIONS, moves[0].deviations / 4);
	json_t *list = json_array();
	for (size_t i = 0; i < MIN(events, MOST_MOVES); i++) {
		if (i && moves[i].deviations < notable)
			break;
		size_t event = moves[i].event;
		json_t *move =
			json_pack("{ss sf sf ss}", "event", model->origin.events.items[event],
				  "value", moves[i].value, "usual", model->transforms[event].median,
				  "trust", count_trust_name(origin->trust[event]));
		json_array_append_new(list, move);
	}
	return list;
}
