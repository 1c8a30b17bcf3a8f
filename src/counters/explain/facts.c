#include "counters/explain/facts.h"

#include "base/text.h"

#include <ctype.h>
#include <math.h>

// The usual name, and then the keys (see struct event_name) of events that measure the same.
static const char *const names[FACTS][8] = {
	[FACT_CYCLES] = { "cycles", "cpu-cycles", "cpu-clk-unhalted-thread",
			  "cpu-clk-unhalted-thread-p", "cpu-clk-unhalted-core",
			  "unhalted-core-cycles", "cycles-not-in-halt", "ls-not-halted-cyc" },
	[FACT_INSTRUCTIONS] = { "instructions", "inst-retired", "inst-retired-any",
				"inst-retired-any-p", "instructions-retired", "instruction-retired",
				"retired-instructions", "ex-ret-instr" },
	[FACT_BRANCHES] = { "branches", "branch-instructions", "br-inst-retired-all-branches",
			    "branch-instructions-retired", "retired-branch-instructions",
			    "ex-ret-brn", "br-retired" },
	[FACT_BRANCH_MISSES] = { "branch-misses", "br-misp-retired-all-branches",
				 "mispredicted-branch-retired", "ex-ret-brn-misp",
				 "retired-branch-instructions-mispredicted", "br-mis-pred-retired",
				 "br-mis-pred" },
	[FACT_L1_LOADS] = { "L1-dcache-loads", "loads", "mem-inst-retired-all-loads",
			    "mem-uops-retired-all-loads", "l1d-cache", "l1d-cache-rd" },
	[FACT_L1_MISSES] = { "L1-dcache-load-misses", "l1-dcache-misses", "l1d-replacement",
			     "mem-load-retired-l1-miss", "mem-load-uops-retired-l1-miss",
			     "l1d-cache-refill", "l1d-cache-refill-rd" },
	[FACT_LLC_LOADS] = { "LLC-loads", "l2-load-misses", "l2-misses", "mem-load-retired-l2-miss",
			     "mem-load-uops-retired-l2-miss", "ll-cache-rd" },
	[FACT_LLC_MISSES] = { "LLC-load-misses", "llc-misses", "mem-load-retired-l3-miss",
			      "mem-load-uops-retired-l3-miss", "ll-cache-miss-rd" },
	[FACT_L1_STORE_MISSES] = { "L1-dcache-store-misses" },
	[FACT_LLC_STORE_MISSES] = { "LLC-store-misses" },
	[FACT_CACHE_REFERENCES] = { "cache-references", "longest-lat-cache-reference", "r4f2e" },
	[FACT_CACHE_MISSES] = { "cache-misses", "longest-lat-cache-miss", "r412e" },
	[FACT_DTLB_MISSES] = { "dTLB-load-misses", "dtlb-misses", "dtlb-walk",
			       "dtlb-load-misses-walk-completed" },
	[FACT_ICACHE_MISSES] = { "L1-icache-load-misses", "l1-icache-misses", "l1i-cache-refill" },
	[FACT_ITLB_MISSES] = { "iTLB-load-misses", "itlb-misses", "itlb-walk" },
	[FACT_FRONT_END_STALLS] = { "stalled-cycles-frontend", "idle-cycles-frontend",
				    "stall-frontend" },
	[FACT_BACK_END_STALLS] = { "stalled-cycles-backend", "idle-cycles-backend",
				   "stall-backend" },
	[FACT_RETIRING] = { "topdown-retiring", "tma-retiring" },
	[FACT_BAD_SPECULATION] = { "topdown-bad-spec", "tma-bad-speculation" },
	[FACT_FRONT_END_BOUND] = { "topdown-fe-bound", "tma-frontend-bound" },
	[FACT_BACK_END_BOUND] = { "topdown-be-bound", "tma-backend-bound" },
	[FACT_MEMORY_BOUND] = { "topdown-mem-bound", "tma-memory-bound" },
	[FACT_SLOTS] = { "topdown-total-slots" },
	[FACT_SLOTS_ISSUED] = { "topdown-slots-issued" },
	[FACT_SLOTS_RETIRED] = { "topdown-slots-retired" },
	[FACT_FETCH_BUBBLES] = { "topdown-fetch-bubbles" },
	[FACT_RECOVERY_BUBBLES] = { "topdown-recovery-bubbles" },
	[FACT_BUSIEST_PORT] = { "uops_dispatched_port.*" },
};

const char *fact_event(enum fact fact)
{
	return names[fact][0];
}

// How many ports an event such as uops_dispatched.port_2_3_10 covers; 0 if it is of another kind.
static unsigned ports_of(const char *key)
{
	unsigned ports = 0;
	if (text_starts_with(key, "port-") ||
	    (text_starts_with(key, "uops-") && strstr(key, "-port-")))
		for (const char *at = key; *at; at++)
			ports += at[0] == '-' && isdigit((uint8_t)at[1]);
	return ports;
}

static enum fact fact_named(const char *key)
{
	for (enum fact fact = 0; fact < FACTS; fact++)
		if (TEXT_INDEX_ANY_CASE(key, names[fact]) >= 0)
			return fact;
	return ports_of(key) ? FACT_BUSIEST_PORT : FACTS;
}

bool facts_use_event(const char *event)
{
	return fact_named(event_name_of(event).key) != FACTS;
}

static double usable_value(const struct count *count)
{
	if (count->trust == TRUST_DEAD || count->state == COUNT_NEVER_RAN ||
	    count->state == COUNT_UNSUPPORTED)
		return NAN;
	return isnan(count->corrected) ? count->value : count->corrected;
}

// On a hybrid CPU a name without a PMU stands for all cores, and these for one kind each.
static const char *const kinds_of_core[] = { "", "cpu_core", "cpu_atom" };

static size_t kind_of_core(const char *pmu)
{
	return MAX(TEXT_INDEX(pmu, kinds_of_core), 0);
}

static void note(struct facts *facts, enum fact fact, const struct count *count, double value)
{
	bool is_busier = fact == FACT_BUSIEST_PORT && value > facts->value[fact];
	if (isnan(facts->value[fact]) || is_busier) {
		facts->value[fact] = value;
		facts->count[fact] = count;
	}
	facts->is_simulated |= count->source == SOURCE_SIMULATED;
}

static unsigned completeness(const struct facts *facts)
{
	unsigned known = 0;
	for (enum fact fact = 0; fact < FACTS; fact++)
		known += (facts->count[fact] != NULL) + 2 * !isnan(facts->value[fact]);
	return known;
}

static void derive_top_down(double *value)
{
	if (!isnan(value[FACT_RETIRING]))
		return;
	value[FACT_RETIRING] = value[FACT_SLOTS_RETIRED];
	value[FACT_FRONT_END_BOUND] = value[FACT_FETCH_BUBBLES];
	double used = value[FACT_SLOTS_ISSUED] + value[FACT_RECOVERY_BUBBLES];
	double wasted = used - value[FACT_SLOTS_RETIRED];
	double rest = value[FACT_SLOTS] - used - value[FACT_FETCH_BUBBLES];
	value[FACT_BAD_SPECULATION] = wasted < 0 ? 0 : wasted;
	value[FACT_BACK_END_BOUND] = rest < 0 ? 0 : rest;
}

struct facts facts_of(const struct count_block *block)
{
	struct facts groups[LENGTH(kinds_of_core) * PRIVILEGES] = { 0 }, *best = groups;
	for (size_t i = 0; i < LENGTH(groups); i++)
		for (enum fact fact = 0; fact < FACTS; fact++)
			groups[i].value[fact] = NAN;
	VEC_EACH(count, &block->counts) {
		struct event_name parts = event_name_of(count->event);
		enum fact fact = fact_named(parts.key);
		unsigned ports = ports_of(parts.key);
		if (fact != FACTS)
			note(&groups[kind_of_core(parts.pmu) * PRIVILEGES + parts.privilege], fact,
			     count, usable_value(count) / MAX(ports, 1));
	}
	for (size_t i = 0; i < LENGTH(groups); i++)
		if (completeness(&groups[i]) > completeness(best))
			best = &groups[i];
	for (size_t i = 0; i < LENGTH(groups); i++)
		for (enum fact fact = 0; fact < FACTS; fact++)
			if (!best->count[fact] && !isnan(groups[i].value[fact]))
				best->left_out = groups[i].count[fact];
	derive_top_down(best->value);
	// A real CPU's cache-misses includes prefetches and fetches of code too.
	if (best->is_simulated)
		best->value[FACT_LLC_STORE_MISSES] =
			best->value[FACT_CACHE_MISSES] - best->value[FACT_LLC_MISSES];
	return *best;
}
