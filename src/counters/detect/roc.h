// How well scores tell abnormal from healthy, at every threshold.
#pragma once
#include "base/vec.h"

struct scored {
	double score;
	uint32_t group; // Those of one group are not independent of each other.
	bool is_abnormal;
};

typedef VEC(struct scored) scored_vec;

// The functions below need them sorted, and some of each label.
void roc_sort(scored_vec *scores);
// The chance that an abnormal one outscores a healthy one; a tie counts as half. `weights` says how
// often each group counts, or is NULL for once.
double roc_auc(const scored_vec *scores, const uint32_t *weights);
// The greatest share of the abnormal that a threshold can flag within this share of false alarms.
double roc_detection(const scored_vec *scores, double false_alarms);

struct roc_interval {
	double low, high;
};

// 95% intervals, from drawing whole groups again and again: for the AUC of `scores`, and for its
// lead over that of `rival`, which scores the same things. Healthy groups are numbered first.
void roc_bootstrap(const scored_vec *scores, const scored_vec *rival, size_t healthy_groups,
		   size_t abnormal_groups, struct roc_interval *auc, struct roc_interval *lead);
