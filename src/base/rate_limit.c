#include "base/rate_limit.h"

#include <math.h>

#define DOUBLINGS_TO_BORROW_ALL 4
#define MEDIAN_STEP 1.05 // Small, so that a few large things do not make their own kind usual.

void rate_limit_refill(struct rate_limit *limit, int64_t now_ns)
{
	double passed_s = (double)(now_ns - limit->refilled_ns) / NS_PER_S;
	limit->spent = MAX(limit->spent - limit->per_s * passed_s, 0);
	limit->refilled_ns = now_ns;
}

double rate_limit_left(const struct rate_limit *limit, double times_usual)
{
	double borrowed = MIN(log2(MAX(times_usual, 1)) / DOUBLINGS_TO_BORROW_ALL, 1);
	return limit->burst * (1 + borrowed) - limit->spent;
}

bool rate_limit_take(struct rate_limit *limit, int64_t now_ns, int64_t size)
{
	double usual = limit->usual_size ?: (double)MAX(size, 1), times = (double)size / usual;
	limit->usual_size = usual * MIN(MAX(times, 1 / MEDIAN_STEP), MEDIAN_STEP);
	rate_limit_refill(limit, now_ns);
	bool is_granted = rate_limit_left(limit, times) >= 1;
	limit->spent += is_granted;
	return is_granted;
}
