// The search for one thread's loop, whose steps are in turn.c, idle.c and markers.c.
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
