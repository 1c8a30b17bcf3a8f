#include "guard/watch/coverage.h"

// Health checks, and logins that fail, never reach a loop either. They are few and far between.
enum { FEWEST_READS = 100 };
#define SHORTEST_SPAN_NS (3 * NS_PER_S)
#define BRISK_SPAN_NS (20 * NS_PER_S)
#define LONGEST_SPAN_NS (600 * NS_PER_S)

enum coverage coverage_judge(const struct coverage_reading *earlier,
			     const struct coverage_reading *now)
{
	int64_t span_ns = now->at_ns - earlier->at_ns;
	// A thread takes its reads back when it reaches a loop, so the count can fall.
	int32_t reads = (int32_t)(now->unguarded_reads - earlier->unguarded_reads);
	if (span_ns < SHORTEST_SPAN_NS || (reads < FEWEST_READS && span_ns < LONGEST_SPAN_NS))
		return COVERAGE_UNDECIDED;
	if (reads < FEWEST_READS || (uint32_t)reads <= now->units - earlier->units)
		return COVERAGE_GOOD;
	return !now->units && span_ns <= BRISK_SPAN_NS ? COVERAGE_NONE : COVERAGE_POOR;
}
