#include "guard/inspect/counting.h"

#include "pmu/dead.h"
#include "pmu/trust_file.h"

// Few enough to fit any CPU's counters together.
#define EVENTS "{instructions,cycles,cache-misses,branch-misses}"

void counting_setup_free(struct counting_setup *setup)
{
	events_free(&setup->events);
	trust_free(setup->trust);
}

struct group *counting_start(struct counting_setup *setup, pid_t tid)
{
	if (!setup->is_ready) {
		error_free(events_parse(EVENTS, &setup->events));
		if (setup->events.count && event_is_dead(setup->events.items))
			events_free(&setup->events);
		setup->trust = trust_load(NULL);
		setup->is_ready = true;
	}
	AUTO(group_free) struct group *group = NULL;
	if (!setup->events.count ||
	    error_discard(group_open(setup->events.items, setup->events.count,
				     (struct group_place){ tid, -1 }, &group)))
		return NULL;
	if (!group_has(group, 0)) {
		events_free(&setup->events);
		return NULL;
	}
	group_enable(group);
	return take(&group);
}
