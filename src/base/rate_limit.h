// A token bucket that favours what is large. Once it is empty, whatever is larger than is usual may
// still borrow, up to one more burst, so that a storm of small things cannot hide a large one.
#pragma once
#include "base/macros.h"

struct rate_limit {
	double per_s, burst;
	double spent;	   // Less what has been refilled. Past the burst, it is a debt.
	double usual_size; // Near the median of those lately taken or refused; 0 before the first.
	int64_t refilled_ns;
};

void rate_limit_refill(struct rate_limit *limit, int64_t now_ns);
// What is left for a thing that is this many times the usual size.
double rate_limit_left(const struct rate_limit *limit, double times_usual);
// Takes one token, if one is left for a thing of this size.
bool rate_limit_take(struct rate_limit *limit, int64_t now_ns, int64_t size);
