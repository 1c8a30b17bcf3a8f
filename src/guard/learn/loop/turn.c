#include "guard/learn/loop/finder.h"

// A site with several callees turns only if this share of its calls wait or read.
#define LEAST_WAITING_SHARE 0.5
// A loop covers most of what its thread does, and an inner loop that rivals it covers most of that.
#define LEAST_COVERED_SHARE 0.5
// One function may hold a loop over connections, and within it a faster one over their requests.
#define INNER_LOOP_SPEEDUP 2

static enum rejection judge_turn(const struct finder *finder, const struct site_stats *site)
{
	// stdio's readers hold no event loop. One seems to if its calls fell off a long span.
	uint32_t caller = finder_node(finder, site)->parent;
	if (caller && catalog_is_system(finder->traces->catalog, finder->nodes[caller].function))
		return REJECT_IN_LIBC;
	if (!site->hits)
		return REJECT_NO_WAIT;
	if (site->callees != 1 && site->hits < LEAST_WAITING_SHARE * site->calls)
		return REJECT_UNSTEADY;
	return site->last_call < finder->stats->last_quarter ? REJECT_START_UP : REJECT_NONE;
}

// Loops nest. Requests show how far in to go: a loop that takes none is part of some request, or
// of a program whose events all come as replies, and then only the outermost is sure.
static enum rejection judge_against(const struct finder *finder, const struct site_stats *site,
				    const struct site_stats *rival)
{
	const struct node *ours = finder_node(finder, site), *theirs = finder_node(finder, rival);
	if (site->reaches_request != rival->reaches_request)
		return site->reaches_request ? REJECT_NONE : REJECT_NO_REQUEST;
	bool waits = finder->stats->nodes[ours->parent].repeats_wait;
	if (waits != finder->stats->nodes[theirs->parent].repeats_wait)
		return waits ? REJECT_NONE : REJECT_NEVER_IDLE;
	if (ours->depth < theirs->depth)
		return site->reaches_request ? REJECT_OUTER : REJECT_NONE;
	if (ours->depth > theirs->depth)
		return site->reaches_request ? REJECT_NONE : REJECT_INNER;
	if (site->reaches_request && site->calls > INNER_LOOP_SPEEDUP * rival->calls)
		return REJECT_NONE;
	if (site->reaches_request && rival->calls > INNER_LOOP_SPEEDUP * site->calls)
		return REJECT_RARER;
	return site->first_call < rival->first_call ? REJECT_NONE : REJECT_LATER;
}

// How much a site must cover to be the turn.
static double coverage_to_beat(const struct finder *finder)
{
	const struct site_stats *widest = NULL;
	EACH_SITE(site, finder)
		if (site->repeats && !judge_turn(finder, site) &&
		    (!widest || site->covered > widest->covered))
			widest = site;
	uint64_t length = finder->stats->length;
	if (!widest ||
	    (double)widest->covered < LEAST_COVERED_SHARE * (double)(length - widest->first_call))
		return (double)length;
	return LEAST_COVERED_SHARE * (double)widest->covered;
}

static enum rejection judge_wide_turn(const struct finder *finder, const struct site_stats *site,
				      double to_beat)
{
	return judge_turn(finder, site)
		       ?: ((double)site->covered > to_beat ? REJECT_NONE : REJECT_NARROW);
}

const struct site_stats *turn_find(const struct finder *finder)
{
	double to_beat = coverage_to_beat(finder);
	const struct site_stats *best = NULL;
	EACH_SITE(site, finder)
		if (site->repeats && !judge_wide_turn(finder, site, to_beat) &&
		    (!best || !judge_against(finder, site, best)))
			best = site;
	EACH_SITE(site, finder) {
		if (!site->repeats)
			continue;
		enum rejection why = judge_wide_turn(finder, site, to_beat);
		if (!why && best && site != best)
			why = judge_against(finder, site, best) ?: REJECT_LATER;
		finder_note(finder, site, AS_TURN, why);
	}
	return best;
}
