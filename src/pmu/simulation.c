#include "pmu/simulation.h"

#include "base/text.h"
#include "pmu/simulator_wire.h"

#include <sys/prctl.h>

enum { MAX_NAMES = 3 };

static const char *const event_names[SIM_EVENT_COUNT][MAX_NAMES] = {
	[SIM_INSTRUCTIONS] = { "instructions" },
	[SIM_LOADS] = { "loads", "L1-dcache-loads", "dTLB-loads" },
	[SIM_STORES] = { "stores", "L1-dcache-stores", "dTLB-stores" },
	[SIM_BRANCHES] = { "branches", "branch-instructions", "branch-loads" },
	[SIM_CONDITIONAL_BRANCHES] = { "conditional-branches" },
	[SIM_CALLS] = { "calls" },
	[SIM_INDIRECT_CALLS] = { "indirect-calls" },
	[SIM_RETURNS] = { "returns" },
	[SIM_SYSCALLS] = { "syscalls" },
	[SIM_BRANCH_MISSES] = { "branch-misses", "branch-load-misses" },
	[SIM_RETURN_MISSES] = { "return-misses" },
	[SIM_L1_LOAD_MISSES] = { "L1-dcache-load-misses" },
	[SIM_L1_STORE_MISSES] = { "L1-dcache-store-misses" },
	[SIM_L2_MISSES] = { "l2-misses", "cache-references" },
	[SIM_LLC_LOADS] = { "LLC-loads" },
	[SIM_LLC_LOAD_MISSES] = { "LLC-load-misses" },
	[SIM_LLC_MISSES] = { "cache-misses" },
	[SIM_TLB_LOAD_MISSES] = { "dTLB-load-misses" },
	[SIM_TLB_STORE_MISSES] = { "dTLB-store-misses" },
	[SIM_PAGE_FAULTS] = { "page-faults", "faults", "minor-faults" },
	[SIM_INTERRUPTS] = { "interrupts" },
};

const char *simulated_event_name(enum simulated_event event)
{
	return event_names[event][0];
}

bool simulated_event_find(const char *name, enum simulated_event *out)
{
	AUTO_FREE char *stem = xasprintf("%.*s", (int)strcspn(name, ":"), name);
	for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++) {
		if (TEXT_INDEX_ANY_CASE(stem, event_names[event]) >= 0) {
			*out = event;
			return true;
		}
	}
	return false;
}

const struct simulation *simulation_if_enabled(const struct simulation *simulation)
{
	return simulation->is_enabled ? simulation : NULL;
}

bool simulation_read_own(uint64_t counts[SIM_EVENT_COUNT])
{
	counts[SIM_INSTRUCTIONS] = UINT64_MAX;
	prctl(WIRE_READ_OWN_COUNTS, counts, 0, 0, 0);
	return counts[SIM_INSTRUCTIONS] != UINT64_MAX;
}
