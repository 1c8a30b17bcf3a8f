// Time in nanoseconds. Unless its name says Unix, a time is on the monotonic clock.
#pragma once
#include "base/macros.h"

#include <time.h>

static inline int64_t clock_ns(clockid_t clock)
{
	struct timespec now;
	clock_gettime(clock, &now);
	return now.tv_sec * NS_PER_S + now.tv_nsec;
}

static inline int64_t clock_now_ns(void)
{
	return clock_ns(CLOCK_MONOTONIC);
}

static inline int64_t clock_unix_ns(int64_t monotonic_ns)
{
	return clock_ns(CLOCK_REALTIME) - (clock_now_ns() - monotonic_ns);
}

static inline struct timespec clock_timespec(int64_t ns)
{
	return (struct timespec){ .tv_sec = ns / NS_PER_S, .tv_nsec = ns % NS_PER_S };
}

static inline void clock_sleep_until(int64_t ns)
{
	struct timespec then = clock_timespec(ns);
	clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &then, NULL);
}

// How much two spans of time have in common.
static inline int64_t clock_overlap_ns(int64_t from_ns, int64_t to_ns, int64_t other_from_ns,
				       int64_t other_to_ns)
{
	int64_t common_ns = MIN(to_ns, other_to_ns) - MAX(from_ns, other_from_ns);
	return MAX(common_ns, 0);
}
