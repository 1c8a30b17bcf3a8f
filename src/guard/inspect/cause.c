#include "guard/inspect/cause.h"

// A running thread's CPU time is brought up to date only at the scheduler's tick.
#define TICK_NS (4 * NS_PER_MS)
// More than a minor fault costs, so that it caps only the system time that faults cannot explain.
#define FAULT_NS (8 * NS_PER_US)

static int64_t total_seen_ns(const struct observations *seen)
{
	int64_t total = 0;
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		total += seen->seen_ns[cause];
	return total;
}

// Waits from before inspection began may be the unit's or its predecessors'. The doubt goes to the
// unit, but only as far as the time that we did not see. Unless we saw it mostly waiting, it gets
// only what is left once each earlier turn has had the usual wait.
static int64_t estimate_cpu_wait_ns(const struct observations *seen, int64_t *while_seen_ns)
{
	int64_t total_ns = total_seen_ns(seen), runnable_ns = seen->seen_ns[CAUSE_ON_CPU];
	*while_seen_ns = MAX(seen->wait_while_seen_ns, 0);
	// Runnable, but neither running nor queued: a hypervisor had taken the CPU.
	if (seen->run_while_seen_ns >= 0 && runnable_ns == total_ns)
		*while_seen_ns =
			MAX(*while_seen_ns, runnable_ns - seen->run_while_seen_ns - TICK_NS);
	int64_t unseen_ns = MAX(seen->elapsed_ns - total_ns, 0);
	int64_t before_ns = seen->wait_since_before_ns - MAX(seen->wait_while_seen_ns, 0);
	if (2 * *while_seen_ns <= total_ns)
		before_ns -= MAX(seen->turns_since_before - 1, 0) * seen->usual_wait_ns;
	int64_t wait_ns = *while_seen_ns + MIN(MAX(before_ns, 0), unseen_ns);
	if (seen->overslept_ns < FROZEN_NS)
		wait_ns = MAX(wait_ns, seen->overslept_ns);
	bool is_known = seen->wait_since_before_ns >= 0 || seen->wait_while_seen_ns >= 0 || wait_ns;
	return is_known ? MIN(wait_ns, seen->elapsed_ns) : -1;
}

static enum cause split_own_time(const struct observations *seen, int64_t own_ns, int64_t waited_ns,
				 int64_t split_ns[CAUSE_COUNT])
{
	int64_t running_ns =
		MAX(seen->seen_ns[CAUSE_ON_CPU] - waited_ns, MIN(seen->seen_ns[CAUSE_ON_CPU], 1));
	// A thread that wakes on a timer is seen awake too often, since we wake on the same one.
	if (seen->seen_ns[CAUSE_BLOCKED] && seen->run_while_seen_ns >= 0)
		running_ns = MIN(running_ns, seen->run_while_seen_ns + TICK_NS);
	int64_t faulting_ns =
		MIN(MIN(seen->system_ns, (int64_t)seen->minor_faults * FAULT_NS), running_ns);
	const double parts[] = {
		[CAUSE_ON_CPU] = (double)(running_ns - faulting_ns),
		[CAUSE_BLOCKED] = (double)seen->seen_ns[CAUSE_BLOCKED],
		[CAUSE_PAGING] = (double)(seen->seen_ns[CAUSE_PAGING] + faulting_ns),
	};
	double whole = parts[CAUSE_ON_CPU] + parts[CAUSE_BLOCKED] + parts[CAUSE_PAGING];
	if (whole == 0) {
		// A thread that has hardly run since before the unit cannot have computed in it.
		int64_t run_ns = seen->run_since_before_ns;
		return run_ns >= 0 && run_ns < own_ns / 2 ? CAUSE_BLOCKED : CAUSE_UNKNOWN;
	}
	enum cause largest = CAUSE_ON_CPU;
	for (enum cause cause = CAUSE_ON_CPU; cause <= CAUSE_PAGING; cause++) {
		split_ns[cause] = (int64_t)((double)own_ns * parts[cause] / whole);
		largest = parts[cause] > parts[largest] ? cause : largest;
	}
	return largest;
}

enum cause cause_attribute(const struct observations *seen, int64_t split_ns[CAUSE_COUNT])
{
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		split_ns[cause] = -1;
	int64_t total_ns = total_seen_ns(seen), waited_ns;
	int64_t wait_ns = split_ns[CAUSE_PREEMPTED] = estimate_cpu_wait_ns(seen, &waited_ns);
	// What we saw stands for the whole unit, since a stop may have begun before we looked.
	double stopped_share = (double)seen->seen_ns[CAUSE_STOPPED] / (double)MAX(total_ns, 1);
	int64_t stopped_ns = (int64_t)((double)seen->elapsed_ns * stopped_share);
	if (seen->overslept_ns >= FROZEN_NS)
		stopped_ns = MAX(stopped_ns, seen->overslept_ns);
	stopped_ns = MIN(stopped_ns, seen->elapsed_ns);
	if (total_ns || stopped_ns)
		split_ns[CAUSE_STOPPED] = stopped_ns;

	int64_t own_ns = MAX(seen->elapsed_ns - MAX(wait_ns, 0) - stopped_ns, 0);
	enum cause cause = split_own_time(seen, own_ns, waited_ns, split_ns);
	if (wait_ns > 0 && seen->elapsed_ns - wait_ns <= seen->threshold_ns)
		return CAUSE_PREEMPTED;
	// After a thaw everything wants a CPU at once, so a little that we did not see is no stall.
	int64_t excused_ns = MAX(seen->threshold_ns, total_ns ? 0 : stopped_ns / 10);
	return stopped_ns && own_ns <= excused_ns ? CAUSE_STOPPED : cause;
}
