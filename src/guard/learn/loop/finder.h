// The search for one thread's loop: what its steps share, and the steps.
#pragma once
#include "guard/learn/loop/loop.h"
#include "guard/learn/loop/stats.h"

struct finder {
	const struct thread_stats *stats;
	const struct traces *traces;
	const struct node *nodes;
	struct loop *loop;
	const struct site_stats *turn; // The call that the loop makes on each turn.
	uint32_t body;		       // The node that makes it.
	uint32_t main_wait;	       // The most frequent idle wait, or 0.
};

#define EACH_SITE(site, finder)                                                                  \
	VEC_EACH(index_, &(finder)->stats->touched_sites)                                        \
		for (const struct site_stats *(site) = &(finder)->stats->sites[*index_]; (site); \
		     (site) = NULL)

static inline const struct node *finder_node(const struct finder *finder,
					     const struct site_stats *site)
{
	return &finder->nodes[site->node];
}

static inline enum call_role finder_role(const struct finder *finder, uint32_t event)
{
	return call_role(node_call(&finder->nodes[event]));
}

static inline bool finder_in_body(const struct finder *finder, uint32_t node)
{
	return traces_is_under(finder->traces, node, finder->body);
}

static inline bool finder_passes_through(const struct finder *finder, uint32_t node,
					 const struct site_stats *site)
{
	return traces_passes_site(finder->traces, node, site->node);
}

// The calls beneath a caller of the event, but for those on the way to it. In a small program those
// are many, and would pass for work.
static inline uint64_t finder_work_beside(const struct finder *finder, uint32_t event,
					  uint32_t caller)
{
	uint64_t work = finder->stats->nodes[caller].weight;
	for (uint32_t node = event; node && node >= caller; node = finder->nodes[node].parent)
		work -= MIN(work, finder->stats->nodes[node].calls);
	return work;
}

// The deepest of the event's callers that holds at least this share of the loop's work.
static inline uint32_t finder_heavy_caller(const struct finder *finder, uint32_t event,
					   double share)
{
	double least = share * (double)finder_work_beside(finder, event, finder->body);
	uint32_t node = finder->nodes[event].parent;
	while (node && (double)finder_work_beside(finder, event, node) < least)
		node = finder->nodes[node].parent;
	return node;
}

// Records a verdict on a site. Returns whether it passed.
static inline bool finder_note(const struct finder *finder, const struct site_stats *site,
			       enum candidate_role role, enum rejection rejection)
{
	vec_push(&finder->loop->candidates,
		 { role, rejection, site->node, site->calls, site->weight, site->callees });
	return !rejection;
}

// turn.c finds the call site that the loop passes once on each turn.
const struct site_stats *turn_find(const struct finder *finder); // NULL if there is no loop.

// idle.c tells the waits in which the loop is idle from those that are part of a unit.
// The events that a loop with a turn waits for work in. Sets the finder's main_wait.
u32_vec idle_find(struct finder *finder);
// Makes a rule that knows the event by its callers, up to the node `top`.
void idle_add(const struct finder *finder, uint32_t event, uint32_t top);
// Records a verdict on a wait.
void idle_note(const struct finder *finder, uint32_t event, enum rejection rejection);
// A loop that does not dispatch holds up nobody while it waits for a client, however late in a
// turn.
void idle_add_client_waits(const struct finder *finder);
// Whatever waits for the user is idle, and so is whatever waits after the loop has returned.
void idle_add_other_waits(const struct finder *finder);

// interpreter.c recognises a thread whose native frames say nothing of its loop. If this is one, it
// describes the loop.
bool interpreter_describe(const struct finder *finder);

// markers.c chooses the call sites at which units start.
void markers_add(const struct finder *finder, const struct site_stats *site);
// The site beneath the node `poller` that hands each ready descriptor to its handler, or NULL.
const struct site_stats *markers_find_dispatch(const struct finder *finder, uint32_t poller);
// The poller's other work, such as timers and deferred replies, must not count against a request.
void markers_add_beside(const struct finder *finder, uint32_t poller,
			const struct site_stats *dispatch);
// If a handler serves several requests before it returns, the call that reads each is a marker.
void markers_add_inner(const struct finder *finder, const struct site_stats *outer);
