// Hierarchical clustering of sets, by Jaccard distance with complete linkage.
#pragma once
#include "base/vec.h"

enum { SKETCH_BINS = 256 };

// A set, reduced to the least hash in each of some bins. Two sketches give the distance of their
// sets to within about 0.03, in the same time however large the sets are. A zeroed one is empty.
struct sketch {
	uint16_t bins[SKETCH_BINS];
};

void sketch_add(struct sketch *sketch, uint32_t member);
double sketch_distance(const struct sketch *a, const struct sketch *b);

#define NO_CLUSTER UINT32_MAX

// Gives each set the number of its cluster, within which none is much further than `cut` from
// another. The sets should come most frequent first. Only the first `fitted` shape the clusters,
// and each of the rest joins the nearest, or gets NO_CLUSTER. The result is the caller's.
uint32_t *cluster_sketches(const struct sketch *sketches, size_t count, size_t fitted, double cut);
