#include "guard/learn/loop.h"

void loop_drop_markers(struct loop *loop)
{
	VEC_EACH(marker, &loop->markers)
		vec_free(&marker->callees);
	vec_free(&loop->markers);
}

void loop_free(struct loop *loop)
{
	loop_drop_markers(loop);
	vec_free(&loop->waits);
	vec_free(&loop->waiting_code);
	vec_free(&loop->open_code);
}

void loop_add_marker(struct loop *loop, struct location returns_to, uint32_t callee)
{
	struct loop_marker *found = NULL;
	VEC_EACH(marker, &loop->markers)
		if (location_key(marker->returns_to) == location_key(returns_to))
			found = marker;
	if (!found && loop->markers.count == MAX_MARKERS / MAX_LOOPS)
		return;
	found = found ? found : vec_push(&loop->markers, { returns_to });
	vec_push(&found->callees, callee);
	u32_vec_make_set(&found->callees);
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
	VEC_EACH(known, &loop->waits) {
		if (is_same_wait(known, wait)) {
			known->starts_unit |= wait->starts_unit;
			return;
		}
	}
	vec_push(&loop->waits, *wait);
}

static void add_to_set(u32_vec *set, const u32_vec *more)
{
	VEC_EACH(function, more)
		vec_push(set, *function);
	u32_vec_make_set(set);
}

void loop_merge(struct loop *loop, const struct loop *other)
{
	VEC_EACH(marker, &other->markers)
		VEC_EACH(callee, &marker->callees)
			loop_add_marker(loop, marker->returns_to, *callee);
	VEC_EACH(wait, &other->waits)
		loop_add_wait(loop, wait);
	add_to_set(&loop->waiting_code, &other->waiting_code);
	add_to_set(&loop->open_code, &other->open_code);
	loop->rule.starts_at_wait |= other->rule.starts_at_wait;
	loop->rule.is_contained =
		other->calls > loop->calls ? other->rule.is_contained : loop->rule.is_contained;
	loop->takes_requests |= other->takes_requests;
	loop->reads_terminal |= other->reads_terminal;
	loop->is_interpreter |= other->is_interpreter;
	loop->turns += other->turns;
	loop->calls += other->calls;
	loop->waits_seen += other->waits_seen;
	loop->waits_woken += other->waits_woken;
}
