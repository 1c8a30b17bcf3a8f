#include "guard/learn/loop/loop.h"

void loop_free(struct loop *loop)
{
	profile_loop_free(&loop->profile);
	vec_free(&loop->waiting_code);
	vec_free(&loop->open_code);
	vec_free(&loop->candidates);
}

static bool has_callee(const struct profile_marker *marker, struct location start)
{
	VEC_EACH(callee, &marker->callees)
		if (location_equal(callee->start, start))
			return true;
	return false;
}

void loop_add_marker(struct loop *loop, struct location returns_to, struct location callee)
{
	struct profile_marker *found = NULL;
	VEC_EACH(marker, &loop->profile.markers)
		if (location_equal(marker->returns_to, returns_to))
			found = marker;
	found = found ?: vec_push(&loop->profile.markers, { returns_to });
	if (!has_callee(found, callee))
		vec_push(&found->callees, { callee });
}

int loop_find_marker(const struct loop *loop, const struct traces *traces, uint32_t node)
{
	const struct node *called = &traces->nodes.items[node];
	VEC_EACH(marker, &loop->profile.markers)
		if ((loop->profile.rule.by_hand ||
		     location_equal(marker->returns_to, called->returns_to)) &&
		    !node_is_event(called) &&
		    has_callee(marker, catalog_start(traces->catalog, called->function)))
			return (int)(marker - loop->profile.markers.items);
	return -1;
}

static bool is_same_wait(const struct wait_rule *a, const struct wait_rule *b)
{
	if (!a->frame_count || !b->frame_count)
		return a->frame_count == b->frame_count && a->fd == b->fd;
	size_t shared = MIN(a->frame_count, b->frame_count);
	return a->call == b->call && memcmp(a->frames, b->frames, shared * sizeof(*a->frames)) == 0;
}

void loop_add_wait(struct loop *loop, const struct wait_rule *wait)
{
	VEC_EACH(known, &loop->profile.waits) {
		if (is_same_wait(known, wait)) {
			known->starts_unit |= wait->starts_unit;
			return;
		}
	}
	vec_push(&loop->profile.waits, *wait);
}

bool loop_wait_matches(const struct wait_rule *wait, const struct traces *traces, uint32_t event)
{
	const struct node *node = &traces->nodes.items[event];
	if (!wait->frame_count || wait->call != node_call(node))
		return false;
	for (unsigned i = 0; i < wait->frame_count; i++, node = &traces->nodes.items[node->parent])
		if (!location_equal(node->returns_to, wait->frames[i].returns_to))
			return false;
	return true;
}

void loop_keep_first(struct loop *loop, const struct traces *traces, size_t markers, size_t waits,
		     enum rejection why)
{
	struct profile_loop *kept = &loop->profile;
	VEC_EACH(candidate, &loop->candidates) {
		bool is_dropped = candidate->role == AS_MARKER &&
				  loop_find_marker(loop, traces, candidate->node) >= (int)markers;
		for (size_t i = waits; candidate->role == AS_IDLE_WAIT && i < kept->waits.count;
		     i++)
			is_dropped |=
				loop_wait_matches(&kept->waits.items[i], traces, candidate->node);
		if (is_dropped && !candidate->rejection)
			candidate->rejection = why;
	}
	while (kept->markers.count > markers)
		profile_marker_free(&kept->markers.items[--kept->markers.count]);
	kept->waits.count = MIN(kept->waits.count, waits);
}

static void add_to_set(u32_vec *set, const u32_vec *more)
{
	VEC_EACH(function, more)
		vec_push(set, *function);
	u32_vec_make_set(set);
}

void loop_merge(struct loop *loop, const struct loop *other)
{
	VEC_EACH(marker, &other->profile.markers)
		VEC_EACH(callee, &marker->callees)
			loop_add_marker(loop, marker->returns_to, callee->start);
	VEC_EACH(wait, &other->profile.waits)
		loop_add_wait(loop, wait);
	add_to_set(&loop->waiting_code, &other->waiting_code);
	add_to_set(&loop->open_code, &other->open_code);
	loop->profile.rule.starts_at_wait |= other->profile.rule.starts_at_wait;
	if (other->calls > loop->calls)
		loop->profile.rule.is_contained = other->profile.rule.is_contained;
	VEC_EACH(candidate, &other->candidates)
		vec_push(&loop->candidates, *candidate);
	loop->takes_requests |= other->takes_requests;
	loop->reads_terminal |= other->reads_terminal;
	loop->profile.rule.has_clients |= other->profile.rule.has_clients;
	loop->client_reads += other->client_reads;
	loop->turns += other->turns;
	loop->calls += other->calls;
	loop->waits_seen += other->waits_seen;
	loop->waits_woken += other->waits_woken;
}
