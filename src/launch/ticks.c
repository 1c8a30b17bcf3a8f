#include "launch/ticks.h"

#include "arch/x86_64/cpu.h"
#include "base/clock.h"

#include <poll.h>

struct clock_pair {
	int64_t ns;
	uint64_t ticks;
};

// Of a few tries, the one least stretched by an interrupt.
static struct clock_pair read_both_clocks(void)
{
	struct clock_pair best = { 0 };
	uint64_t shortest = UINT64_MAX;
	for (int i = 0; i < 8; i++) {
		uint64_t before = x86_ticks();
		int64_t ns = clock_now_ns();
		uint64_t length = x86_ticks() - before;
		if (length < shortest) {
			shortest = length;
			best = (struct clock_pair){ ns, before + length / 2 };
		}
	}
	return best;
}

double ticks_measure_per_ns(void)
{
	struct clock_pair start = read_both_clocks();
	poll(NULL, 0, 2);
	struct clock_pair end = read_both_clocks();
	return (double)(end.ticks - start.ticks) / (double)(end.ns - start.ns);
}
