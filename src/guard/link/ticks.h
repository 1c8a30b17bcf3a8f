// The clock that units are timed by: the CPU's time-stamp counter, which is the cheaper to read, or
// the kernel's monotonic clock where that cannot be trusted.
#pragma once
#include "abi/board.h"

// Says on the board which clock agents are to read, and returns its ticks in a nanosecond.
double ticks_choose(struct board *board);
uint64_t ticks_now(const struct board *board);
