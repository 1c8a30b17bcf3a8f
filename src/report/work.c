#include "report/work.h"

#include "counters/explain/facts.h"

#include <math.h>

// Healthy units are never counted, so their instructions for each cycle are taken to lie between.
#define LOWEST_USUAL_IPC 0.75
#define HIGHEST_USUAL_IPC 4.0

// The slowdown is the product of two factors, the growth in instructions and the fall in IPC. The
// larger is named, if it is the larger whatever the usual IPC was.
enum work work_judge(const struct incident *incident)
{
	struct facts facts = facts_of(&incident->counters);
	double ipc = facts.value[FACT_INSTRUCTIONS] / facts.value[FACT_CYCLES];
	if (incident->cause != CAUSE_ON_CPU || incident->usual_ns <= 0 || !isnormal(ipc))
		return WORK_UNKNOWN;
	double even_factor =
		sqrt((double)incident->split_ns[CAUSE_ON_CPU] / (double)incident->usual_ns);
	if (HIGHEST_USUAL_IPC / ipc < even_factor)
		return WORK_MORE;
	return LOWEST_USUAL_IPC / ipc > even_factor ? WORK_SLOWER : WORK_UNKNOWN;
}

const char *work_name(enum work work)
{
	static const char *const names[] = { [WORK_MORE] = "more", [WORK_SLOWER] = "slower" };
	return names[work];
}
