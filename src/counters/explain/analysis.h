// The working state of a diagnosis. Comparisons with NAN are false, so a rule that lacks a count
// does not fire.
#pragma once
#include "counters/explain/diagnosis.h"
#include "counters/explain/facts.h"

#include <math.h>

#define SAY(list, ...) vec_push(list, xasprintf(__VA_ARGS__))

// The least share of all cycles for which a kind of miss is ever blamed.
#define LEAST_BLAMED_SHARE 0.10
// Of the cost of a load's miss. A store waits in a buffer, and holds up nothing until that is full.
#define STORE_WEIGHT 0.25

// Typical cycles lost to one miss. That for memory allows for two misses being under way at once.
enum {
	BRANCH_PENALTY = 20,
	L2_PENALTY = 10,
	LLC_PENALTY = 25,
	MEMORY_PENALTY = 100,
	TLB_PENALTY = 25,
};

// One kind of miss, and the cycles that it may cost.
struct stall {
	enum bottleneck bottleneck;
	const char *misses;
	double cost; // In cycles.
	double miss_rate;
	enum fact fact;
};

enum { BRANCHES, L1_CACHE, MEMORY, FRONT_END, STALL_KINDS };

struct analysis {
	struct facts facts;
	struct stall stalls[STALL_KINDS];
	enum fact memory_misses, memory_loads;
	bool rests_on[FACTS];
	struct diagnosis out;
};

// The steps that follow the estimate of the stalls, in their order.
void remarks_add_evidence(struct analysis *in);
void verdict_choose(struct analysis *in, const struct count_block *block);
void remarks_add_advice(struct analysis *in);
void remarks_add_caveats(struct analysis *in);

static inline double value(const struct analysis *in, enum fact fact)
{
	return in->facts.value[fact];
}

static inline bool knows(const struct analysis *in, enum fact fact)
{
	return !isnan(value(in, fact));
}

static inline double ratio(const struct analysis *in, enum fact part, enum fact whole)
{
	return value(in, whole) > 0 ? value(in, part) / value(in, whole) : NAN;
}

static inline double or_zero(double number)
{
	return isnan(number) ? 0 : number;
}

static inline void ask_for(struct analysis *in, enum fact fact)
{
	if (!knows(in, fact))
		vec_push(&in->out.events_to_add, fact_event(fact));
}

static inline double share_of_cycles(const struct analysis *in, const struct stall *stall)
{
	return isnan(in->out.ipc) ? NAN : stall->cost / value(in, FACT_CYCLES);
}
