#include "counters/detect/roc.h"

#include "base/statistics.h"
#include "counters/detect/random.h"

enum { DRAWS = 400, TAIL = DRAWS / 40 };

static int compare_highest_first(const void *a, const void *b)
{
	return COMPARE(((const struct scored *)b)->score, ((const struct scored *)a)->score);
}

void roc_sort(scored_vec *scores)
{
	vec_sort(scores, compare_highest_first);
}

static bool ends_tie(const scored_vec *scores, const struct scored *each)
{
	return each == vec_last(scores) || each[1].score != each->score;
}

double roc_auc(const scored_vec *scores, const uint32_t *weights)
{
	double wins = 0, above[2] = { 0 }, tied[2] = { 0 }; // Healthy, then abnormal.
	VEC_EACH(each, scores) {
		tied[each->is_abnormal] += weights ? weights[each->group] : 1;
		if (!ends_tie(scores, each))
			continue;
		wins += tied[0] * (above[1] + tied[1] / 2);
		above[0] += tied[0];
		above[1] += tied[1];
		tied[0] = tied[1] = 0;
	}
	return wins / (above[0] * above[1]);
}

double roc_detection(const scored_vec *scores, double false_alarms)
{
	double all[2] = { 0 }, flagged[2] = { 0 }, detected = 0;
	VEC_EACH(each, scores)
		all[each->is_abnormal]++;
	VEC_EACH(each, scores) {
		flagged[each->is_abnormal]++;
		if (flagged[0] / all[0] > false_alarms)
			break;
		if (ends_tie(scores, each))
			detected = flagged[1];
	}
	return detected / all[1];
}

static struct roc_interval middle_of(number_vec *draws)
{
	numbers_sort(draws);
	return (struct roc_interval){ draws->items[TAIL], draws->items[DRAWS - 1 - TAIL] };
}

void roc_bootstrap(const scored_vec *scores, const scored_vec *rival, size_t healthy_groups,
		   size_t abnormal_groups, struct roc_interval *auc, struct roc_interval *lead)
{
	AUTO_VEC number_vec aucs = { 0 }, leads = { 0 };
	uint64_t random = 0;
	for (size_t draw = 0; draw < DRAWS; draw++) {
		AUTO_FREE uint32_t *weights =
			xcalloc(healthy_groups + abnormal_groups, sizeof(*weights));
		for (size_t i = 0; i < healthy_groups; i++)
			weights[random_below(&random, healthy_groups)]++;
		for (size_t i = 0; i < abnormal_groups; i++)
			weights[healthy_groups + random_below(&random, abnormal_groups)]++;
		double drawn = roc_auc(scores, weights);
		vec_push(&aucs, drawn);
		vec_push(&leads, drawn - roc_auc(rival, weights));
	}
	*auc = middle_of(&aucs);
	*lead = middle_of(&leads);
}
