#include "guard/learn/loop/thread_loop.h"

#include "guard/learn/loop/finder.h"

// The function that polls is the deepest caller of the wait that holds this share of the work.
#define POLLER_SHARE 0.5
// Beside the main wait of a loop that dispatches, one rarer than this is some handler's own.
#define RARE_WAIT_SHARE 0.05
// A call that the loop's body makes on this share of its turns is a regular part of them.
#define REGULAR_SHARE 0.5
// A turn holds all of the work if the regular calls beside it do less than this share as much.
#define NEGLIGIBLE_SHARE (1 / 30.0)

enum { LEAST_CONTAINED_TURN = 200 }; // In calls. Beside a smaller one, a few could be the work.

// Then whatever the loop's function waits for afterwards, such as the next connection, is idle even
// if training never saw it.
static bool turn_holds_all_work(const struct finder *finder)
{
	const struct site_stats *turn = finder->turn;
	uint64_t beside = 0;
	EACH_SITE(site, finder)
		if (site != turn && finder_node(finder, site)->parent == finder->body &&
		    site->calls >= REGULAR_SHARE * turn->calls)
			beside += site->weight;
	return turn->weight >= (uint64_t)LEAST_CONTAINED_TURN * turn->calls &&
	       (double)beside < NEGLIGIBLE_SHARE * (double)turn->weight;
}

static void describe_loop(struct finder *finder)
{
	const struct node_stats *seen = finder->stats->nodes;
	AUTO_VEC u32_vec idle = idle_find(finder);
	const struct node_stats *main_wait = &seen[finder->main_wait];
	uint32_t poller = 0;
	const struct site_stats *dispatch = NULL;
	// A terminal is one source, and has no descriptors to dispatch among.
	if (finder->main_wait && finder_role(finder, finder->main_wait) == ROLE_POLL &&
	    !(main_wait->outcomes & OUTCOME_TERMINAL)) {
		poller = finder_heavy_caller(finder, finder->main_wait, POLLER_SHARE);
		poller = MAX(poller, finder->body);
		dispatch = markers_find_dispatch(finder, poller);
	}
	VEC_EACH(event, &idle) {
		// Described only up to the poller, a wait is also known in a dialog's nested loop.
		bool is_pollers = dispatch && traces_is_under(finder->traces, *event, poller);
		if (dispatch && seen[*event].count < RARE_WAIT_SHARE * main_wait->count)
			idle_note(finder, *event, REJECT_RARE_WAIT);
		else
			idle_add(finder, *event, is_pollers ? poller : finder->body);
	}
	markers_add(finder, dispatch ?: finder->turn);
	if (dispatch)
		markers_add_beside(finder, poller, dispatch);
	else
		idle_add_client_waits(finder);
	markers_add_inner(finder, dispatch ?: finder->turn);

	struct profile_loop *found = &finder->loop->profile;
	found->rule.starts_at_wait = dispatch && (main_wait->outcomes & OUTCOME_MAY_BLOCK);
	found->rule.is_contained =
		!dispatch && found->markers.count == 1 && turn_holds_all_work(finder);
	finder->loop->takes_requests = finder->turn->reaches_request;
	finder->loop->turns = finder->turn->calls;
}

// A new thread's unit starts with its function; a forked child's, when it has read its request.
static bool describe_one_shot(struct finder *finder, const struct stream *stream)
{
	const struct thread_stats *stats = finder->stats;
	if (!(vec_last(&stream->spans)->outcome & OUTCOME_ENDED) ||
	    (stream->is_main && !stats->request_count))
		return false;
	VEC_EACH(node, &stats->touched_nodes)
		if (finder->nodes[*node].depth == 1 && !node_is_event(&finder->nodes[*node]) &&
		    (!finder->body ||
		     stats->nodes[*node].weight > stats->nodes[finder->body].weight))
			finder->body = *node;
	if (!finder->body)
		return false;
	VEC_EACH(event, &stats->touched_nodes) {
		const struct node_stats *seen = &stats->nodes[*event];
		bool polls = seen->count && finder_role(finder, *event) == ROLE_POLL;
		if (stats->request_count && seen->fresh_depth == 1 && (seen->is_request || polls))
			idle_add(finder, *event, finder->body);
	}
	if (!stream->is_main)
		markers_add(finder, &stats->sites[finder->nodes[finder->body].site]);
	finder->loop->function = finder->nodes[finder->body].function;
	finder->loop->profile.rule.one_shot = true;
	finder->loop->takes_requests = stats->request_count;
	finder->loop->turns = 1;
	return true;
}

// The body's node will not do if the loop's own function could not be traced. But where the loop
// reads through stdio, the return address lies in that, and the node must do.
static uint32_t find_loop_function(const struct finder *finder)
{
	const struct catalog *catalog = finder->traces->catalog;
	uint32_t caller = catalog_caller(catalog, finder_node(finder, finder->turn)->returns_to);
	return finder->body && caller != NO_FUNCTION && catalog_is_system(catalog, caller)
		       ? finder->nodes[finder->body].function
		       : caller;
}

struct loop thread_loop_find(const struct thread_stats *stats, const struct stream *stream)
{
	struct loop loop = { stream->executable, NO_FUNCTION, .calls = stats->length };
	struct finder finder = { stats, stats->traces, stats->traces->nodes.items, &loop };
	finder.turn = turn_find(&finder);
	if (interpreter_describe(&finder))
		return loop;
	if (finder.turn) {
		finder.body = finder_node(&finder, finder.turn)->parent;
		loop.function = find_loop_function(&finder);
		loop.calls = finder.turn->covered;
		describe_loop(&finder);
	} else if (!describe_one_shot(&finder, stream)) {
		loop.rejection = REJECT_NO_LOOP;
		return loop;
	}
	idle_add_other_waits(&finder);
	u32_vec_make_set(&loop.waiting_code);
	u32_vec_make_set(&loop.open_code);
	return loop;
}
