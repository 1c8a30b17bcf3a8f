#include "explain/diagnosis.h"

#include "explain/facts.h"

#include <math.h>

#define SAY(list, ...) vec_push(list, xasprintf(__VA_ARGS__))

// Comparisons with NAN are false, so a rule that lacks a count does not fire.
#define LOW_IPC 1.0
#define HIGH_IPC 2.0
// The share of all cycles that a kind of miss must likely cost to be blamed. Less will do where
// the CPU is mostly stalled and every rival was counted, or where the miss rate is high itself.
#define DECISIVE_SHARE 0.25
#define TELLING_SHARE 0.10
#define HIGH_MISS_RATE 0.10
// Without cycles, the weighted misses for each instruction that are blamed.
#define DECISIVE_WEIGHT 0.15
#define DECISIVE_SLOTS 0.30
#define BUSY_SLOTS 0.50
#define BUSY_PORT 0.70
#define FEW_LLC_LOADS 0.20 // Of the L1 misses.
#define BRIEF_TURN 0.10
#define FEW_INSTRUCTIONS 2e6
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

struct suspect {
	enum bottleneck bottleneck;
	const char *misses;
	double cost; // In cycles.
	double miss_rate;
	enum fact fact;
};

enum { BRANCHES, L1_CACHE, MEMORY, FRONT_END, SUSPECTS };

struct inquiry {
	struct facts facts;
	struct suspect suspects[SUSPECTS];
	enum fact memory_misses, memory_loads;
	bool rests_on[FACTS];
	struct diagnosis out;
};

static double value(const struct inquiry *in, enum fact fact)
{
	return in->facts.value[fact];
}

static bool knows(const struct inquiry *in, enum fact fact)
{
	return !isnan(value(in, fact));
}

static double ratio(const struct inquiry *in, enum fact part, enum fact whole)
{
	return value(in, whole) > 0 ? value(in, part) / value(in, whole) : NAN;
}

static double or_zero(double number)
{
	return isnan(number) ? 0 : number;
}

static void ask_for(struct inquiry *in, enum fact fact)
{
	if (!knows(in, fact))
		vec_push(&in->out.events_to_add, fact_event(fact));
}

static void conclude(struct inquiry *in, enum bottleneck verdict, const char *summary)
{
	in->out.verdict = verdict;
	in->out.summary = summary;
}

static void line_up_suspects(struct inquiry *in)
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
	enum fact fetch = knows(in, FACT_ICACHE_MISSES) ? FACT_ICACHE_MISSES : FACT_ITLB_MISSES;

	in->suspects[BRANCHES] = (struct suspect){ BOTTLENECK_BRANCHES, "Mispredicted branches",
						   value(in, FACT_BRANCH_MISSES) * BRANCH_PENALTY,
						   ratio(in, FACT_BRANCH_MISSES, FACT_BRANCHES),
						   FACT_BRANCH_MISSES };
	in->suspects[L1_CACHE] =
		(struct suspect){ BOTTLENECK_L1_CACHE, "L1 misses",
				  l2_hits * L2_PENALTY + llc_hits * LLC_PENALTY,
				  ratio(in, FACT_L1_MISSES, FACT_L1_LOADS), FACT_L1_MISSES };
	in->suspects[MEMORY] =
		(struct suspect){ BOTTLENECK_MEMORY, "Trips to memory",
				  to_memory * MEMORY_PENALTY +
					  or_zero(value(in, FACT_DTLB_MISSES)) * TLB_PENALTY,
				  NAN, in->memory_misses };
	in->suspects[FRONT_END] = (struct suspect){
		BOTTLENECK_FRONT_END, "Misses in fetching code",
		knows(in, fetch) ? or_zero(value(in, FACT_ICACHE_MISSES)) * L2_PENALTY +
					   or_zero(value(in, FACT_ITLB_MISSES)) * TLB_PENALTY
				 : NAN,
		NAN, fetch
	};
}

static const struct suspect *costliest(const struct inquiry *in)
{
	const struct suspect *worst = NULL;
	for (const struct suspect *each = in->suspects; each < in->suspects + SUSPECTS; each++)
		if (!isnan(each->cost) && (!worst || each->cost > worst->cost))
			worst = each;
	return worst;
}

static double share_of_cycles(const struct inquiry *in, const struct suspect *suspect)
{
	return isnan(in->out.ipc) ? NAN : suspect->cost / value(in, FACT_CYCLES);
}

static void cite_misses(struct inquiry *in, enum fact misses, enum fact tries, const char *what,
			const char *of_what)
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

static void cite_evidence(struct inquiry *in)
{
	if (!isnan(in->out.ipc))
		SAY(&in->out.evidence, "%.2f instructions for each cycle (IPC).", in->out.ipc);
	cite_misses(in, FACT_BRANCH_MISSES, FACT_BRANCHES, "Mispredicted branches", "branches");
	cite_misses(in, FACT_L1_MISSES, FACT_L1_LOADS, "L1 misses", "loads");
	cite_misses(in, in->memory_misses, in->memory_loads, "LLC misses", "LLC loads");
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
	for (const struct suspect *each = in->suspects; each < in->suspects + SUSPECTS; each++) {
		double share = share_of_cycles(in, each);
		if (share >= 0.95)
			SAY(&in->out.evidence, "%s could account for nearly all the cycles.",
			    each->misses);
		else if (share >= TELLING_SHARE / 2)
			SAY(&in->out.evidence, "%s likely cost about %.0f%% of the cycles.",
			    each->misses, 100 * share);
	}
}

static void blame(struct inquiry *in, enum bottleneck bottleneck)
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

static void blame_suspect(struct inquiry *in, const struct suspect *suspect)
{
	in->rests_on[suspect->fact] = true;
	if (suspect->bottleneck != BOTTLENECK_L1_CACHE) {
		blame(in, suspect->bottleneck);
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

static bool knows_main_suspects(const struct inquiry *in)
{
	return knows(in, FACT_BRANCH_MISSES) && knows(in, in->memory_misses);
}

static void rest_on_every_suspect(struct inquiry *in)
{
	for (size_t i = 0; i < SUSPECTS; i++)
		in->rests_on[in->suspects[i].fact] = true;
}

static void ask_for_misses(struct inquiry *in)
{
	ask_for(in, FACT_BRANCH_MISSES);
	ask_for(in, FACT_L1_MISSES);
	ask_for(in, in->memory_misses);
}

static void judge_back_end(struct inquiry *in)
{
	const struct suspect *l1 = &in->suspects[L1_CACHE], *memory = &in->suspects[MEMORY];
	const struct suspect *worse = l1->cost > or_zero(memory->cost) ? l1 : memory;
	double on_memory = ratio(in, FACT_MEMORY_BOUND, FACT_BACK_END_BOUND);
	if (!isnan(on_memory))
		SAY(&in->out.evidence, "%.0f%% of the back end's stalls are waits for data.",
		    100 * on_memory);
	bool waits_for_data =
		isnan(on_memory) ? share_of_cycles(in, worse) >= TELLING_SHARE : on_memory >= 0.5;
	if (waits_for_data) {
		blame_suspect(in, worse);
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

static bool judge_top_down(struct inquiry *in)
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
	bool refills = share_of_cycles(in, &in->suspects[BRANCHES]) >= DECISIVE_SHARE;
	if (retiring >= BUSY_SLOTS * slots)
		blame(in, BOTTLENECK_COMPUTE);
	else if (worst < DECISIVE_SLOTS * slots)
		blame(in, BOTTLENECK_BALANCED);
	else if (worst == back)
		judge_back_end(in);
	else
		blame(in, worst == wasted || refills ? BOTTLENECK_BRANCHES : BOTTLENECK_FRONT_END);
	return true;
}

// Some CPUs count every stall as the front end's, so the back end's count must bear it out.
static bool front_end_stalls(const struct inquiry *in)
{
	double front = ratio(in, FACT_FRONT_END_STALLS, FACT_CYCLES);
	return front >= DECISIVE_SLOTS && front > 3 * ratio(in, FACT_BACK_END_STALLS, FACT_CYCLES);
}

static void judge_by_cycles(struct inquiry *in)
{
	in->rests_on[FACT_CYCLES] = in->rests_on[FACT_INSTRUCTIONS] = true;
	const struct suspect *worst = costliest(in);
	bool is_slow = in->out.ipc < LOW_IPC;
	bool less_will_do = (is_slow && knows_main_suspects(in)) ||
			    (worst && worst->miss_rate >= HIGH_MISS_RATE && !is_slow);
	if (in->out.ipc > HIGH_IPC) {
		blame(in, BOTTLENECK_COMPUTE);
	} else if (worst &&
		   share_of_cycles(in, worst) >= (less_will_do ? TELLING_SHARE : DECISIVE_SHARE)) {
		blame_suspect(in, worst);
	} else if (front_end_stalls(in)) {
		in->rests_on[FACT_FRONT_END_STALLS] = true;
		SAY(&in->out.evidence, "The front end stalls in %.0f%% of the cycles.",
		    100 * ratio(in, FACT_FRONT_END_STALLS, FACT_CYCLES));
		blame(in, BOTTLENECK_FRONT_END);
	} else if (!knows_main_suspects(in)) {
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
		rest_on_every_suspect(in);
		blame(in, BOTTLENECK_BALANCED);
	}
}

static void judge_by_miss_rates(struct inquiry *in)
{
	in->rests_on[FACT_INSTRUCTIONS] = true;
	const struct suspect *worst = costliest(in);
	if (worst && worst->cost >= DECISIVE_WEIGHT * value(in, FACT_INSTRUCTIONS)) {
		blame_suspect(in, worst);
	} else if (in->facts.is_simulated && knows_main_suspects(in) && knows(in, FACT_L1_MISSES)) {
		conclude(in, BOTTLENECK_COMPUTE,
			 "Misses of every kind are rare, so the limit is likely the work itself.");
	} else {
		conclude(in, BOTTLENECK_UNKNOWN, "The counts show no cause of stalls.");
		if (!in->facts.is_simulated)
			ask_for(in, FACT_CYCLES);
		ask_for_misses(in);
	}
}

static void give_up(struct inquiry *in, const struct count_block *block)
{
	bool has_pmu = false, reads_zero = false;
	VEC_EACH(count, &block->counts)
		has_pmu |= count->source != SOURCE_SOFTWARE && count->value > 0 &&
			   count->trust != TRUST_DEAD;
	for (enum fact fact = FACT_CYCLES; fact <= FACT_INSTRUCTIONS; fact++)
		reads_zero |= value(in, fact) == 0;
	conclude(
		in, BOTTLENECK_UNKNOWN,
		reads_zero
			? "A counter of cycles or instructions reads zero: nothing ran, or the PMU is dead, as a virtual one may be."
		: has_pmu
			? "Without a count of instructions, the other counts have no scale."
			: "No hardware event was counted, and software events cannot tell what limits the CPU.");
	if (!in->facts.is_simulated)
		ask_for(in, FACT_CYCLES);
	ask_for(in, FACT_INSTRUCTIONS);
	ask_for_misses(in);
	if ((!has_pmu || reads_zero) && !in->facts.is_simulated)
		SAY(&in->out.advice,
		    "Where there is no working PMU, 'perfguard stat --simulate' counts on a simulated one.");
}

static void advise_on_l1(struct inquiry *in)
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
	SAY(&in->out.advice,
	    "Prefetch, or restructure the data: smaller records, hot fields together, work in blocks. More RAM will not help.");
}

static void advise_on_ports(struct inquiry *in)
{
	double load = ratio(in, FACT_BUSIEST_PORT, FACT_CYCLES);
	if (!isnan(load))
		SAY(&in->out.evidence,
		    "Port pressure: the busiest, %s, works in %.0f%% of the cycles.",
		    in->facts.count[FACT_BUSIEST_PORT]->event, 100 * load);
	SAY(&in->out.advice, "Do less work: a better algorithm, or vector instructions.");
	if (load >= BUSY_PORT)
		SAY(&in->out.advice,
		    "That port is the limit: use instructions that others can run.");
	else if (isnan(load) && !in->facts.is_simulated)
		SAY(&in->out.advice,
		    "Look at port pressure. On Intel, count '%s', or from Ice Lake on 'uops_dispatched.port_*'.",
		    fact_event(FACT_BUSIEST_PORT));
}

static void advise(struct inquiry *in)
{
	sentences *advice = &in->out.advice;
	switch (in->out.verdict) {
	case BOTTLENECK_BRANCHES:
		SAY(advice,
		    "Make the branches predictable by sorting or grouping the data, or replace them with arithmetic, conditional moves or tables.");
		break;
	case BOTTLENECK_L1_CACHE:
		advise_on_l1(in);
		break;
	case BOTTLENECK_MEMORY:
		SAY(advice,
		    "Shrink the working set, visit it in order or in blocks, prefer arrays to chains of pointers, and prefetch.");
		if (value(in, FACT_DTLB_MISSES) * TLB_PENALTY >= in->suspects[MEMORY].cost / 10)
			SAY(advice, "TLB misses are part of the cost, so try huge pages.");
		break;
	case BOTTLENECK_FRONT_END:
		SAY(advice,
		    "Make the hot code smaller and bring it together: profile-guided optimisation, a layout tool such as BOLT, less inlining, huge pages for code.");
		break;
	case BOTTLENECK_COMPUTE:
		advise_on_ports(in);
		break;
	case BOTTLENECK_BALANCED:
		SAY(advice, "Find the hot functions with 'perfguard record', and do less in them.");
		break;
	case BOTTLENECK_UNKNOWN:
		break;
	}
}

static void add_caveats(struct inquiry *in)
{
	sentences *caveats = &in->out.caveats;
	for (enum fact fact = 0; fact < FACTS; fact++) {
		const struct count *count = in->facts.count[fact];
		if (count && count->trust == TRUST_DEAD)
			SAY(caveats, "%s was left out: it was found to be dead.", count->event);
		if (!count || !knows(in, fact) || !in->rests_on[fact])
			continue;
		if (count->trust == TRUST_NOISY)
			SAY(caveats, "This rests on %s, which the audit found noisy.",
			    count->event);
		if (count->state == COUNT_SCALED && count->running_share < BRIEF_TURN)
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

struct diagnosis diagnosis_of(const struct count_block *block)
{
	struct inquiry in = { .facts = facts_of(block) };
	bool has_instructions = value(&in, FACT_INSTRUCTIONS) > 0;
	in.out.ipc = has_instructions && !in.facts.is_simulated
			     ? ratio(&in, FACT_INSTRUCTIONS, FACT_CYCLES)
			     : NAN;
	line_up_suspects(&in);
	cite_evidence(&in);
	if (!judge_top_down(&in)) {
		if (!isnan(in.out.ipc))
			judge_by_cycles(&in);
		else if (has_instructions && value(&in, FACT_CYCLES) != 0)
			judge_by_miss_rates(&in);
		else
			give_up(&in, block);
	}
	advise(&in);
	add_caveats(&in);
	return in.out;
}

static void sentences_free(sentences *list)
{
	VEC_EACH(sentence, list)
		free(*sentence);
	vec_free(list);
}

void diagnosis_clear(struct diagnosis *diagnosis)
{
	sentences_free(&diagnosis->evidence);
	sentences_free(&diagnosis->advice);
	sentences_free(&diagnosis->caveats);
	vec_free(&diagnosis->events_to_add);
}

const char *bottleneck_name(enum bottleneck bottleneck)
{
	return (const char *[]){ "unknown",   "branches", "l1-cache", "memory",
				 "front-end", "compute",  "balanced" }[bottleneck];
}
