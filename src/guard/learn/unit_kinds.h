// Learns how long an interpreter's units take, for each kind of request that they serve.
#pragma once
#include "base/map.h"
#include "guard/request/request.h"
#include "model/profile/profile.h"

struct unit_sample {
	uint32_t slice; // Of the time in which it was learned.
	uint32_t bucket, weight;
};

struct kind_samples {
	uint64_t hash;
	VEC(struct unit_sample) samples; // The oldest first.
};

// A zeroed one is ready.
struct unit_kinds {
	VEC(struct kind_samples) seen;
	struct map index_of_hash;
};

void unit_kinds_free(struct unit_kinds *kinds);
void unit_kinds_add(struct unit_kinds *kinds, struct request_kind kind, uint32_t slice,
		    int64_t elapsed_ns, uint32_t weight);
// No threshold is below `lowest_ns`. If the load is not known to be healthy, a slow time must
// recur.
kind_vec unit_kinds_conclude(const struct unit_kinds *kinds, int64_t lowest_ns, bool is_healthy);
