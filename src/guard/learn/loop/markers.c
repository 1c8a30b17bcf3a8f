#include "guard/learn/loop/finder.h"

// A loop's dispatcher does most of its work. A timer or a log flush beside it does not.
#define LEAST_DISPATCH_SHARE 0.1
// Dispatchers whose work is within this factor are one chain of calls, and the outermost is taken.
#define SAME_WORK_FACTOR 2
// Between two reads of whole requests lies at least this share of a usual request's calls.
#define LEAST_REQUEST_SHARE 0.5

enum {
	DEEPEST_DISPATCH = 4,  // In frames beneath the function that polls.
	LEAST_MARKED_WORK = 8, // In calls. Less is not worth a reading of the clock.
	FEWEST_SIGHTINGS = 3,  // Fewer may be chance.
};

void markers_add(const struct finder *finder, const struct site_stats *site)
{
	const struct node *called = finder_node(finder, site);
	if (node_is_event(called)) { // A read made by the loop itself: its return starts the unit.
		idle_add(finder, site->node, called->parent);
		return;
	}
	if (!finder_note(finder, site, AS_MARKER,
			 called->returns_to.module == NO_MODULE ? REJECT_NO_MODULE : REJECT_NONE))
		return;
	VEC_EACH(index, &finder->stats->touched_nodes) {
		const struct node *node = &finder->nodes[*index];
		if (node->site == called->site && node->is_called && !node_is_event(node))
			loop_add_marker(finder->loop, node->returns_to,
					catalog_start(finder->traces->catalog, node->function));
	}
}

// The frames that were live at an attach are unknown, so their calls seem to be the loop's own.
static bool came_before_loop(const struct finder *finder, const struct site_stats *site)
{
	return site->last_call < finder->turn->first_call;
}

// With one client the dispatching call never repeats, and with one kind it has one callee.
static enum rejection judge_dispatcher(const struct finder *finder, const struct site_stats *site,
				       uint32_t poller)
{
	const struct node *node = finder_node(finder, site);
	uint64_t loop_work = finder_work_beside(finder, finder->main_wait, finder->body);
	if (finder_passes_through(finder, finder->main_wait, site))
		return REJECT_LEADS_TO_WAIT;
	if (node->depth > finder->nodes[poller].depth + DEEPEST_DISPATCH)
		return REJECT_TOO_DEEP;
	if ((double)site->weight < LEAST_DISPATCH_SHARE * (double)loop_work)
		return REJECT_LITTLE_WORK;
	if (site->reaches_request != finder->turn->reaches_request)
		return site->reaches_request ? REJECT_STRAY_REQUEST : REJECT_NO_REQUEST;
	if (came_before_loop(finder, site))
		return REJECT_BEFORE_LOOP;
	bool dispatches = site->callees > 1 ||
			  catalog_is_indirect_call(finder->traces->catalog, node->returns_to) ||
			  (site->repeats && site->reaches_request && node->parent != finder->body);
	return dispatches ? REJECT_NONE : REJECT_ONE_CALLEE;
}

static enum rejection judge_against(const struct finder *finder, const struct site_stats *site,
				    const struct site_stats *rival)
{
	if (site->weight > SAME_WORK_FACTOR * rival->weight)
		return REJECT_NONE;
	if (SAME_WORK_FACTOR * site->weight <= rival->weight)
		return REJECT_LIGHTER;
	bool is_outer = finder_node(finder, site)->depth < finder_node(finder, rival)->depth;
	return is_outer ? REJECT_NONE : REJECT_DEEPER;
}

const struct site_stats *markers_find_dispatch(const struct finder *finder, uint32_t poller)
{
	const struct site_stats *best = NULL;
	EACH_SITE(site, finder) {
		if (!traces_is_under(finder->traces, finder_node(finder, site)->parent, poller))
			continue;
		enum rejection why = judge_dispatcher(finder, site, poller);
		if (!why && best)
			why = judge_against(finder, site, best);
		if (why)
			finder_note(finder, site, AS_MARKER, why);
		else if (best)
			finder_note(finder, best, AS_MARKER, judge_against(finder, best, site));
		best = why ? best : site;
	}
	return best;
}

static enum rejection judge_side_work(const struct finder *finder, const struct site_stats *site,
				      const struct site_stats *dispatch)
{
	if (finder_passes_through(finder, finder->main_wait, site))
		return REJECT_LEADS_TO_WAIT;
	if (finder_passes_through(finder, dispatch->node, site))
		return REJECT_LEADS_TO_MARKER;
	if (came_before_loop(finder, site))
		return REJECT_BEFORE_LOOP;
	bool is_trivial = site->calls < FEWEST_SIGHTINGS ||
			  site->weight < (uint64_t)LEAST_MARKED_WORK * site->calls;
	return is_trivial ? REJECT_TRIVIAL : REJECT_NONE;
}

void markers_add_beside(const struct finder *finder, uint32_t poller,
			const struct site_stats *dispatch)
{
	EACH_SITE(site, finder) {
		const struct node *node = finder_node(finder, site);
		if (site == dispatch || node_is_event(node) || node->parent < finder->body)
			continue;
		// The compiler may have made several copies of the call that dispatches.
		bool is_copy = node->parent == finder_node(finder, dispatch)->parent &&
			       catalog_is_indirect_call(finder->traces->catalog, node->returns_to);
		if ((is_copy || traces_is_under(finder->traces, poller, node->parent)) &&
		    finder_note(finder, site, AS_MARKER, judge_side_work(finder, site, dispatch)))
			markers_add(finder, site);
	}
}

void markers_add_inner(const struct finder *finder, const struct site_stats *outer)
{
	uint64_t request_size = finder->turn->covered / MAX(finder->stats->request_count, 1);
	const struct site_stats *best = NULL;
	EACH_SITE(site, finder) {
		const struct node *node = finder_node(finder, site);
		if (!site->reaches_request || site->repeats < FEWEST_SIGHTINGS ||
		    site->callees != 1 || node_is_event(node) ||
		    node->depth <= finder_node(finder, outer)->depth ||
		    !finder_passes_through(finder, site->node, outer))
			continue;
		if ((double)site->covered <
		    LEAST_REQUEST_SHARE * (double)request_size * site->repeats)
			finder_note(finder, site, AS_MARKER, REJECT_PIECEMEAL);
		else if (!best || node->depth > finder_node(finder, best)->depth ||
			 (node->depth == finder_node(finder, best)->depth &&
			  site->first_call < best->first_call))
			best = site;
	}
	if (best)
		markers_add(finder, best);
}
