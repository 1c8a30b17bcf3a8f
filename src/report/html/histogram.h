// Units' times on one grid, whatever the clocks of the machines that counted them.
#pragma once
#include "base/json.h"
#include "model/profile/latencies.h"

enum { STEPS_IN_DOUBLING = 4, STEP_COUNT = 51 * STEPS_IN_DOUBLING };

// Step n starts at 2^(n / STEPS_IN_DOUBLING) ns. A zeroed one is empty.
struct histogram {
	double counts[STEP_COUNT];
};

void histogram_add(struct histogram *histogram, struct latency_bucket bucket);
json_t *histogram_json(const struct histogram *histogram); // [the first step, counts from there]
