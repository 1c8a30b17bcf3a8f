#include "counters/explain/analysis.h"

static void estimate_data_misses(struct analysis *in)
{
	bool is_generic = !knows(in, FACT_LLC_MISSES) && knows(in, FACT_CACHE_MISSES);
	in->memory_misses = is_generic ? FACT_CACHE_MISSES : FACT_LLC_MISSES;
	in->memory_loads = is_generic ? FACT_CACHE_REFERENCES : FACT_LLC_LOADS;
	double to_memory = value(in, in->memory_misses);
	double past_l2 = fmax(or_zero(value(in, FACT_LLC_LOADS)), or_zero(to_memory));
	double l2_hits =
		knows(in, FACT_L1_MISSES) ? fmax(value(in, FACT_L1_MISSES) - past_l2, 0) : NAN;
	double llc_hits = past_l2 - or_zero(to_memory);
	// Stores count only if it is known how far their misses went.
	double stores_to_memory = value(in, FACT_LLC_STORE_MISSES);
	double stores_to_cache = value(in, FACT_L1_STORE_MISSES) - stores_to_memory;
	l2_hits += STORE_WEIGHT * fmax(stores_to_cache, 0);
	to_memory += STORE_WEIGHT * or_zero(stores_to_memory);
	double to_memory_cost = to_memory * MEMORY_PENALTY;
	in->stalls[L1_CACHE] = (struct stall){
		.bottleneck = BOTTLENECK_L1_CACHE,
		.misses = "L1 misses",
		.cost = l2_hits * L2_PENALTY + llc_hits * LLC_PENALTY,
		.miss_rate = ratio(in, FACT_L1_MISSES, FACT_L1_LOADS),
		.fact = FACT_L1_MISSES,
	};
	in->stalls[MEMORY] = (struct stall){
		.bottleneck = BOTTLENECK_MEMORY,
		.misses = "Trips to memory",
		.cost = to_memory_cost + or_zero(value(in, FACT_DTLB_MISSES)) * TLB_PENALTY,
		.miss_rate = NAN,
		.fact = in->memory_misses,
	};
}

static void estimate_branches(struct analysis *in)
{
	in->stalls[BRANCHES] = (struct stall){
		.bottleneck = BOTTLENECK_BRANCHES,
		.misses = "Mispredicted branches",
		.cost = value(in, FACT_BRANCH_MISSES) * BRANCH_PENALTY,
		.miss_rate = ratio(in, FACT_BRANCH_MISSES, FACT_BRANCHES),
		.fact = FACT_BRANCH_MISSES,
	};
}

static void estimate_fetches(struct analysis *in)
{
	enum fact fact = knows(in, FACT_ICACHE_MISSES) ? FACT_ICACHE_MISSES : FACT_ITLB_MISSES;
	double cost = or_zero(value(in, FACT_ICACHE_MISSES)) * L2_PENALTY +
		      or_zero(value(in, FACT_ITLB_MISSES)) * TLB_PENALTY;
	in->stalls[FRONT_END] = (struct stall){
		.bottleneck = BOTTLENECK_FRONT_END,
		.misses = "Misses in fetching code",
		.cost = knows(in, fact) ? cost : NAN,
		.miss_rate = NAN,
		.fact = fact,
	};
}

struct diagnosis diagnosis_of(const struct count_block *block)
{
	struct analysis in = { .facts = facts_of(block), .out.ipc = NAN };
	if (value(&in, FACT_INSTRUCTIONS) > 0 && !in.facts.is_simulated)
		in.out.ipc = ratio(&in, FACT_INSTRUCTIONS, FACT_CYCLES);
	estimate_data_misses(&in);
	estimate_branches(&in);
	estimate_fetches(&in);
	remarks_add_evidence(&in);
	verdict_choose(&in, block);
	remarks_add_advice(&in);
	remarks_add_caveats(&in);
	return in.out;
}

void diagnosis_clear(struct diagnosis *diagnosis)
{
	strings_free(&diagnosis->evidence);
	strings_free(&diagnosis->advice);
	strings_free(&diagnosis->caveats);
	vec_free(&diagnosis->events_to_add);
}

const char *bottleneck_name(enum bottleneck bottleneck)
{
	return (const char *[]){ "unknown",   "branches", "l1-cache", "memory",
				 "front-end", "compute",  "balanced" }[bottleneck];
}
