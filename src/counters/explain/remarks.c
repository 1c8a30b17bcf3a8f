// What a diagnosis says beside its verdict: the evidence, what to try, and what to beware of.
#include "counters/explain/analysis.h"

#define BUSY_PORT 0.70
#define FEW_LLC_LOADS 0.20 // Of the L1 misses.
#define LOW_RUNNING_SHARE 0.10
#define FEW_INSTRUCTIONS 2e6

static void describe_misses(struct analysis *in, enum fact misses, enum fact tries,
			    const char *what, const char *of_what)
{
	double rate = 100 * ratio(in, misses, tries);
	double per_thousand = 1000 * ratio(in, misses, FACT_INSTRUCTIONS);
	if (!isnan(rate) && !isnan(per_thousand))
		SAY(&in->out.evidence, "%s: %.*f%% of %s, and %.2f for each 1,000 instructions.",
		    what, rate < 0.1 ? 2 : 1, rate, of_what, per_thousand);
	else if (!isnan(rate))
		SAY(&in->out.evidence, "%s: %.1f%% of %s.", what, rate, of_what);
	else if (!isnan(per_thousand))
		SAY(&in->out.evidence, "%s: %.2f for each 1,000 instructions.", what, per_thousand);
}

void remarks_add_evidence(struct analysis *in)
{
	if (!isnan(in->out.ipc))
		SAY(&in->out.evidence, "%.2f instructions for each cycle (IPC).", in->out.ipc);
	describe_misses(in, FACT_BRANCH_MISSES, FACT_BRANCHES, "Mispredicted branches", "branches");
	describe_misses(in, FACT_L1_MISSES, FACT_L1_LOADS, "L1 misses", "loads");
	describe_misses(in, in->memory_misses, in->memory_loads, "LLC misses", "LLC loads");
	static const struct {
		enum fact fact;
		const char *what;
	} others[] = {
		{ FACT_L1_STORE_MISSES, "Stores that miss L1" },
		{ FACT_LLC_STORE_MISSES, "Stores that miss the LLC" },
		{ FACT_DTLB_MISSES, "Data TLB misses" },
		{ FACT_ICACHE_MISSES, "Instruction cache misses" },
		{ FACT_ITLB_MISSES, "Instruction TLB misses" },
	};
	for (size_t i = 0; i < LENGTH(others); i++) {
		double per_thousand = 1000 * ratio(in, others[i].fact, FACT_INSTRUCTIONS);
		if (per_thousand >= 0.1)
			SAY(&in->out.evidence, "%s: %.2f for each 1,000 instructions.",
			    others[i].what, per_thousand);
	}
	for (const struct stall *each = in->stalls; each < in->stalls + STALL_KINDS; each++) {
		double share = share_of_cycles(in, each);
		if (share >= 0.95)
			SAY(&in->out.evidence, "%s could account for nearly all the cycles.",
			    each->misses);
		else if (share >= LEAST_BLAMED_SHARE / 2)
			SAY(&in->out.evidence, "%s likely cost about %.0f%% of the cycles.",
			    each->misses, 100 * share);
	}
}

static void describe_l1_misses(struct analysis *in)
{
	double past_l2 = ratio(in, FACT_LLC_LOADS, FACT_L1_MISSES);
	if (value(in, FACT_L1_STORE_MISSES) * STORE_WEIGHT > value(in, FACT_L1_MISSES))
		SAY(&in->out.evidence, "Most of the misses are of stores.");
	else if (past_l2 <= FEW_LLC_LOADS)
		SAY(&in->out.evidence,
		    "Only %.1f%% of L1 misses reach the LLC, so the working set fits L2.",
		    100 * past_l2);
	else if (!isnan(past_l2))
		SAY(&in->out.evidence, "%.0f%% of L1 misses go on to the LLC, which serves them.",
		    100 * fmin(past_l2, 1));
	else
		ask_for(in, FACT_LLC_LOADS);
}

static void advise_on_ports(struct analysis *in)
{
	double load = ratio(in, FACT_BUSIEST_PORT, FACT_CYCLES);
	if (!isnan(load))
		SAY(&in->out.evidence,
		    "Port pressure: the busiest, %s, works in %.0f%% of the cycles.",
		    in->facts.count[FACT_BUSIEST_PORT]->event, 100 * load);
	if (load >= BUSY_PORT)
		SAY(&in->out.advice,
		    "That port is the limit: use instructions that others can run.");
	else if (isnan(load) && !in->facts.is_simulated)
		SAY(&in->out.advice,
		    "Look at port pressure. On Intel, count '%s', or from Ice Lake on 'uops_dispatched.port_*'.",
		    fact_event(FACT_BUSIEST_PORT));
}

void remarks_add_advice(struct analysis *in)
{
	static const char *const advice[] = {
		[BOTTLENECK_BRANCHES] =
			"Make the branches predictable by sorting or grouping the data, or replace them with arithmetic, conditional moves or tables.",
		[BOTTLENECK_L1_CACHE] =
			"Prefetch, or restructure the data: smaller records, hot fields together, work in blocks. More RAM will not help.",
		[BOTTLENECK_MEMORY] =
			"Shrink the working set, visit it in order or in blocks, prefer arrays to chains of pointers, and prefetch.",
		[BOTTLENECK_FRONT_END] =
			"Make the hot code smaller and bring it together: profile-guided optimisation, a layout tool such as BOLT, less inlining, huge pages for code.",
		[BOTTLENECK_COMPUTE] = "Do less work: a better algorithm, or vector instructions.",
		[BOTTLENECK_BALANCED] =
			"Find the hot functions with 'perfguard record', and do less in them.",
	};
	enum bottleneck verdict = in->out.verdict;
	if (advice[verdict])
		SAY(&in->out.advice, "%s", advice[verdict]);
	if (verdict == BOTTLENECK_L1_CACHE)
		describe_l1_misses(in);
	else if (verdict == BOTTLENECK_COMPUTE)
		advise_on_ports(in);
	else if (verdict == BOTTLENECK_MEMORY &&
		 value(in, FACT_DTLB_MISSES) * TLB_PENALTY >= in->stalls[MEMORY].cost / 10)
		SAY(&in->out.advice, "TLB misses are part of the cost, so try huge pages.");
}

void remarks_add_caveats(struct analysis *in)
{
	string_vec *caveats = &in->out.caveats;
	for (enum fact fact = 0; fact < FACTS; fact++) {
		const struct count *count = in->facts.count[fact];
		if (count && count->trust == TRUST_DEAD)
			SAY(caveats, "%s was left out: it was found to be dead.", count->event);
		if (!count || !knows(in, fact) || !in->rests_on[fact])
			continue;
		if (count->trust == TRUST_NOISY)
			SAY(caveats, "This rests on %s, which the audit found noisy.",
			    count->event);
		if (count->state == COUNT_SCALED && count->running_share < LOW_RUNNING_SHARE)
			SAY(caveats,
			    "This rests on %s, which was counted for only %.1f%% of the time.",
			    count->event, 100 * count->running_share);
	}
	if (in->rests_on[FACT_CACHE_MISSES])
		SAY(caveats,
		    "cache-misses includes prefetches, and on AMD Zen counts misses of L2. LLC-load-misses is more exact.");
	if (in->facts.left_out)
		SAY(caveats, "%s was left out: it covers another privilege level or kind of core.",
		    in->facts.left_out->event);
	if (in->facts.is_simulated)
		SAY(caveats,
		    "The counts are simulated. There are no cycles and no IPC, so the verdict rests on the miss rates of a model.");
	if (in->out.verdict != BOTTLENECK_UNKNOWN &&
	    value(in, FACT_INSTRUCTIONS) < FEW_INSTRUCTIONS)
		SAY(caveats, "So few instructions ran that cold caches may explain the misses.");
}
