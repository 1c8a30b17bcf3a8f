// What a block of counts measures, whatever its events were called.
#pragma once
#include "pmu/event_name.h"

enum fact {
	FACT_CYCLES,
	FACT_INSTRUCTIONS,
	FACT_BRANCHES,
	FACT_BRANCH_MISSES,
	FACT_L1_LOADS,
	FACT_L1_MISSES,
	FACT_LLC_LOADS, // Those that missed L2.
	FACT_LLC_MISSES,
	FACT_L1_STORE_MISSES,
	FACT_LLC_STORE_MISSES,
	FACT_CACHE_REFERENCES,
	FACT_CACHE_MISSES,
	FACT_DTLB_MISSES,
	FACT_ICACHE_MISSES,
	FACT_ITLB_MISSES,
	FACT_FRONT_END_STALLS,
	FACT_BACK_END_STALLS,
	// The top-down method's shares of issue slots, in any one unit.
	FACT_RETIRING,
	FACT_BAD_SPECULATION,
	FACT_FRONT_END_BOUND,
	FACT_BACK_END_BOUND,
	FACT_MEMORY_BOUND,
	// What CPUs before Ice Lake offer in their place.
	FACT_SLOTS,
	FACT_SLOTS_ISSUED,
	FACT_SLOTS_RETIRED,
	FACT_FETCH_BUBBLES,
	FACT_RECOVERY_BUBBLES,
	FACT_BUSIEST_PORT, // Micro-operations for each port that the event covers.
	FACTS
};

// All are of one privilege level and one PMU, since a ratio across two would mean nothing.
struct facts {
	double value[FACTS];		  // NAN if unknown, or if an audit found the event dead.
	const struct count *count[FACTS]; // Borrowed from the block. NULL if there is none.
	const struct count *left_out;	  // One of another level or PMU, or NULL.
	bool is_simulated;
};

struct facts facts_of(const struct count_block *block);
bool facts_use_event(const char *event);
const char *fact_event(enum fact fact); // The usual name of the event that gives it.
