#include "pmu/dead.h"

#include "pmu/group.h"

static bool any_code_counts(const struct perf_event_attr *attr)
{
	enum { L1_LOADS = PERF_COUNT_HW_CACHE_L1D };
	if (attr->type == PERF_TYPE_HW_CACHE)
		return attr->config == L1_LOADS;
	return attr->type == PERF_TYPE_HARDWARE &&
	       (attr->config == PERF_COUNT_HW_CPU_CYCLES ||
		attr->config == PERF_COUNT_HW_INSTRUCTIONS ||
		attr->config == PERF_COUNT_HW_BRANCH_INSTRUCTIONS ||
		attr->config == PERF_COUNT_HW_REF_CPU_CYCLES);
}

static bool stays_at_zero(struct event event)
{
	enum { TURNS = 20000 };
	event.attr = (struct perf_event_attr){ .type = event.attr.type,
					       .config = event.attr.config,
					       .exclude_kernel = true,
					       .exclude_hv = true };
	AUTO(group_free) struct group *group = NULL;
	if (error_discard(group_open(&event, 1, THIS_THREAD, &group)))
		return false;
	group_enable(group);
	for (volatile int turn = 0; turn < TURNS; turn++)
		continue;
	struct reading reading;
	return !error_discard(group_read(group, &reading)) && reading.running_ns && !reading.value;
}

bool event_is_dead(const struct event *event)
{
	if (event->source != SOURCE_HARDWARE || event->attr.type == PERF_TYPE_BREAKPOINT)
		return false;
	if (any_code_counts(&event->attr))
		return stays_at_zero(*event);
	AUTO_EVENTS event_vec basics = { 0 };
	return !error_discard(events_parse("cycles,instructions", &basics)) &&
	       stays_at_zero(basics.items[0]) && stays_at_zero(basics.items[1]);
}
