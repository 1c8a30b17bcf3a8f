// The rules that choose a diagnosis's verdict.
#include "counters/explain/analysis.h"

#define LOW_IPC 1.0
#define HIGH_IPC 2.0
// The share of all cycles that a kind of miss must likely cost to be blamed. LEAST_BLAMED_SHARE
// will do where the CPU mostly stalls and every other kind was counted, or where the miss rate is
// high.
#define DECISIVE_SHARE 0.25
#define HIGH_MISS_RATE 0.10
// Without cycles, the weighted misses for each instruction that are blamed.
#define DECISIVE_WEIGHT 0.15
#define DECISIVE_SLOTS 0.30
#define BUSY_SLOTS 0.50

static void conclude(struct analysis *in, enum bottleneck verdict, const char *summary)
{
	in->out.verdict = verdict;
	in->out.summary = summary;
}

static const struct stall *costliest(const struct analysis *in)
{
	const struct stall *worst = NULL;
	for (const struct stall *each = in->stalls; each < in->stalls + STALL_KINDS; each++)
		if (!isnan(each->cost) && (!worst || each->cost > worst->cost))
			worst = each;
	return worst;
}

static void blame(struct analysis *in, enum bottleneck bottleneck)
{
	static const char *const summaries[] = {
		[BOTTLENECK_BRANCHES] =
			"The CPU often guesses a branch wrongly, and throws away the work that followed.",
		[BOTTLENECK_L1_CACHE] =
			"The working set does not fit the L1 cache, but little of it comes from memory.",
		[BOTTLENECK_MEMORY] = "The CPU waits for data that is in none of its caches.",
		[BOTTLENECK_FRONT_END] =
			"The CPU waits for instructions to be fetched and decoded.",
		[BOTTLENECK_COMPUTE] =
			"The CPU is kept busy: the limit is the work itself, and not misses.",
		[BOTTLENECK_BALANCED] = "No one kind of stall stands out.",
	};
	conclude(in, bottleneck, summaries[bottleneck]);
}

static void blame_stall(struct analysis *in, const struct stall *stall)
{
	in->rests_on[stall->fact] = true;
	if (stall->bottleneck != BOTTLENECK_L1_CACHE) {
		blame(in, stall->bottleneck);
	} else if (knows(in, in->memory_misses)) {
		in->rests_on[in->memory_misses] = true;
		blame(in, BOTTLENECK_L1_CACHE);
	} else {
		conclude(
			in, BOTTLENECK_UNKNOWN,
			"Many loads miss L1, but the counts do not tell whether another cache or memory serves them.");
		ask_for(in, FACT_LLC_LOADS);
		ask_for(in, FACT_LLC_MISSES);
	}
}

static bool knows_main_stalls(const struct analysis *in)
{
	return knows(in, FACT_BRANCH_MISSES) && knows(in, in->memory_misses);
}

static void rest_on_every_stall(struct analysis *in)
{
	for (size_t i = 0; i < STALL_KINDS; i++)
		in->rests_on[in->stalls[i].fact] = true;
}

static void ask_for_misses(struct analysis *in)
{
	ask_for(in, FACT_BRANCH_MISSES);
	ask_for(in, FACT_L1_MISSES);
	ask_for(in, in->memory_misses);
}

static void decide_back_end(struct analysis *in)
{
	const struct stall *l1 = &in->stalls[L1_CACHE], *memory = &in->stalls[MEMORY];
	const struct stall *worse = l1->cost > or_zero(memory->cost) ? l1 : memory;
	double on_memory = ratio(in, FACT_MEMORY_BOUND, FACT_BACK_END_BOUND);
	if (!isnan(on_memory))
		SAY(&in->out.evidence, "%.0f%% of the back end's stalls are waits for data.",
		    100 * on_memory);
	bool waits_for_data = isnan(on_memory) ? share_of_cycles(in, worse) >= LEAST_BLAMED_SHARE
					       : on_memory >= 0.5;
	if (waits_for_data) {
		blame_stall(in, worse);
	} else if (!isnan(on_memory) || (!isnan(share_of_cycles(in, l1)) && !isnan(memory->cost))) {
		conclude(
			in, BOTTLENECK_COMPUTE,
			"The back end stalls, but not for data: instructions wait for a port, or for each other.");
	} else {
		conclude(
			in, BOTTLENECK_UNKNOWN,
			"The back end stalls, but the counts do not tell whether for memory or for execution ports.");
		ask_for(in, FACT_CYCLES);
		ask_for(in, FACT_INSTRUCTIONS);
		ask_for(in, FACT_L1_MISSES);
		ask_for(in, in->memory_misses);
	}
}

static bool decide_top_down(struct analysis *in)
{
	double retiring = value(in, FACT_RETIRING), wasted = value(in, FACT_BAD_SPECULATION);
	double front = value(in, FACT_FRONT_END_BOUND), back = value(in, FACT_BACK_END_BOUND);
	double slots = retiring + wasted + front + back, worst = fmax(wasted, fmax(front, back));
	if (!(slots > 0))
		return false;
	for (enum fact fact = FACT_RETIRING; fact <= FACT_RECOVERY_BUBBLES; fact++)
		in->rests_on[fact] = true;
	SAY(&in->out.evidence,
	    "Top-down: %.0f%% of slots retire, %.0f%% go to bad speculation, %.0f%% wait for the front end and %.0f%% for the back end.",
	    100 * retiring / slots, 100 * wasted / slots, 100 * front / slots, 100 * back / slots);
	// Each misprediction also empties the front end, which then gets the blame.
	bool refills = share_of_cycles(in, &in->stalls[BRANCHES]) >= DECISIVE_SHARE;
	if (retiring >= BUSY_SLOTS * slots)
		blame(in, BOTTLENECK_COMPUTE);
	else if (worst < DECISIVE_SLOTS * slots)
		blame(in, BOTTLENECK_BALANCED);
	else if (worst == back)
		decide_back_end(in);
	else
		blame(in, worst == wasted || refills ? BOTTLENECK_BRANCHES : BOTTLENECK_FRONT_END);
	return true;
}

// Some CPUs count every stall as the front end's, so the back end's count must bear it out.
static bool front_end_stalls(const struct analysis *in)
{
	double front = ratio(in, FACT_FRONT_END_STALLS, FACT_CYCLES);
	return front >= DECISIVE_SLOTS && front > 3 * ratio(in, FACT_BACK_END_STALLS, FACT_CYCLES);
}

static void decide_by_cycles(struct analysis *in)
{
	in->rests_on[FACT_CYCLES] = in->rests_on[FACT_INSTRUCTIONS] = true;
	const struct stall *worst = costliest(in);
	bool is_slow = in->out.ipc < LOW_IPC;
	bool less_will_do = (is_slow && knows_main_stalls(in)) ||
			    (worst && worst->miss_rate >= HIGH_MISS_RATE && !is_slow);
	if (in->out.ipc > HIGH_IPC) {
		blame(in, BOTTLENECK_COMPUTE);
	} else if (worst && share_of_cycles(in, worst) >=
				    (less_will_do ? LEAST_BLAMED_SHARE : DECISIVE_SHARE)) {
		blame_stall(in, worst);
	} else if (front_end_stalls(in)) {
		in->rests_on[FACT_FRONT_END_STALLS] = true;
		SAY(&in->out.evidence, "The front end stalls in %.0f%% of the cycles.",
		    100 * ratio(in, FACT_FRONT_END_STALLS, FACT_CYCLES));
		blame(in, BOTTLENECK_FRONT_END);
	} else if (!knows_main_stalls(in)) {
		conclude(in, BOTTLENECK_UNKNOWN, "The counts do not tell what the CPU waits for.");
		ask_for_misses(in);
	} else if (is_slow) {
		conclude(
			in, BOTTLENECK_UNKNOWN,
			"The CPU mostly stalls, but not for the misses that were counted. Chains of dependent instructions, divisions, atomics and failed store forwarding all look like this.");
		ask_for(in, FACT_L1_MISSES);
		ask_for(in, FACT_ICACHE_MISSES);
		for (enum fact fact = FACT_RETIRING; fact <= FACT_BACK_END_BOUND; fact++)
			ask_for(in, fact);
	} else {
		rest_on_every_stall(in);
		blame(in, BOTTLENECK_BALANCED);
	}
}

static void decide_by_miss_rates(struct analysis *in)
{
	in->rests_on[FACT_INSTRUCTIONS] = true;
	const struct stall *worst = costliest(in);
	if (worst && worst->cost >= DECISIVE_WEIGHT * value(in, FACT_INSTRUCTIONS)) {
		blame_stall(in, worst);
	} else if (in->facts.is_simulated && knows_main_stalls(in) && knows(in, FACT_L1_MISSES)) {
		conclude(in, BOTTLENECK_COMPUTE,
			 "Misses of every kind are rare, so the limit is likely the work itself.");
	} else {
		conclude(in, BOTTLENECK_UNKNOWN, "The counts show no cause of stalls.");
		if (!in->facts.is_simulated)
			ask_for(in, FACT_CYCLES);
		ask_for_misses(in);
	}
}

static void give_up(struct analysis *in, const struct count_block *block)
{
	bool has_pmu = false, reads_zero = false;
	VEC_EACH(count, &block->counts)
		has_pmu |= count->source != SOURCE_SOFTWARE && count->value > 0 &&
			   count->trust != TRUST_DEAD;
	for (enum fact fact = FACT_CYCLES; fact <= FACT_INSTRUCTIONS; fact++)
		reads_zero |= value(in, fact) == 0;
	const char *summary = "Without a count of instructions, the other counts have no scale.";
	if (reads_zero)
		summary = "A counter of cycles or instructions reads zero: nothing ran, "
			  "or the PMU is dead, as a virtual one may be.";
	else if (!has_pmu)
		summary = "No hardware event was counted, "
			  "and software events cannot tell what limits the CPU.";
	conclude(in, BOTTLENECK_UNKNOWN, summary);
	if (!in->facts.is_simulated)
		ask_for(in, FACT_CYCLES);
	ask_for(in, FACT_INSTRUCTIONS);
	ask_for_misses(in);
	if ((!has_pmu || reads_zero) && !in->facts.is_simulated)
		SAY(&in->out.advice,
		    "Where there is no working PMU, 'perfguard stat --simulate' counts on a simulated one.");
}

void verdict_choose(struct analysis *in, const struct count_block *block)
{
	if (decide_top_down(in))
		return;
	if (!isnan(in->out.ipc))
		decide_by_cycles(in);
	else if (value(in, FACT_INSTRUCTIONS) > 0 && value(in, FACT_CYCLES) != 0)
		decide_by_miss_rates(in);
	else
		give_up(in, block);
}
