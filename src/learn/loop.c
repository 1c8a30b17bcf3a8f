// Combines the threads' loops, and chooses among them.
#include "learn/loop.h"

enum { FEWEST_TURNS = 5 };

static void drop_markers(struct loop *loop)
{
	VEC_EACH(marker, &loop->markers)
		vec_free(&marker->callees);
	vec_free(&loop->markers);
}

void loop_free(struct loop *loop)
{
	drop_markers(loop);
	vec_free(&loop->waits);
	vec_free(&loop->waiting_code);
	vec_free(&loop->open_code);
}

void loop_add_marker(struct loop *loop, struct location returns_to, uint32_t callee)
{
	struct marker *found = NULL;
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

static void add_loop(loop_vec *loops, struct loop *loop)
{
	VEC_EACH(known, loops) {
		if (known->executable == loop->executable && known->function == loop->function &&
		    known->rule.one_shot == loop->rule.one_shot) {
			loop_merge(known, loop);
			loop_free(loop);
			return;
		}
	}
	vec_push(loops, *loop);
}

static int busiest_first(const void *left, const void *right)
{
	const struct loop *a = left, *b = right;
	return COMPARE(b->calls, a->calls);
}

// A launcher's few turns must not outweigh the program's, nor a timer's many a server's few.
static uint32_t choose_executable(const loop_vec *loops)
{
	const struct loop *best = NULL;
	VEC_EACH(loop, loops)
		if (loop->turns >= FEWEST_TURNS &&
		    (!best ||
		     (loop->takes_requests ? 100 : 1) * loop->waits_woken + loop->turns >
			     (best->takes_requests ? 100 : 1) * best->waits_woken + best->turns))
			best = loop;
	return best ? best->executable : UINT32_MAX;
}

// Background threads turn too, but nobody waits for them, and their work comes in bursts.
static bool is_worth_guarding(const struct loop *loop, const struct loop *busiest,
			      bool others_serve)
{
	if (loop->turns < FEWEST_TURNS || (!loop->markers.count && !loop->waits.count))
		return false;
	// Beside a busier loop, a thread that ends after one request is a connection cut short.
	if (loop->rule.one_shot)
		return loop == busiest;
	if (loop->takes_requests || (loop == busiest && !others_serve))
		return true;
	return 2 * loop->waits_woken >= loop->waits_seen && 5 * loop->calls >= busiest->calls;
}

static int starting_first(const void *left, const void *right)
{
	const struct wait_rule *a = left, *b = right;
	return COMPARE(b->starts_unit, a->starts_unit) ?: COMPARE(a->frame_count, b->frame_count);
}

static struct loops choose_loops(loop_vec *all)
{
	struct loops loops = { .executable = choose_executable(all) };
	vec_sort(all, busiest_first);
	const struct loop *busiest = NULL;
	bool others_serve = false;
	VEC_EACH(loop, all)
		others_serve |= loop->executable == loops.executable && loop->takes_requests &&
				loop->turns >= FEWEST_TURNS;
	size_t waits_left = MAX_WAITS;
	VEC_EACH(loop, all) {
		bool is_ours = loop->executable == loops.executable;
		if (is_ours)
			add_to_set(&loops.waiting_code, &loop->waiting_code);
		if (is_ours && !busiest && loop->turns >= FEWEST_TURNS)
			busiest = loop;
		if (is_ours && busiest && loops.found.count < MAX_LOOPS &&
		    is_worth_guarding(loop, busiest, others_serve)) {
			if (loop->is_interpreter) // A thread that ran little may not have shown it.
				drop_markers(loop);
			loop->rule.is_contained &= loop->markers.count == 1;
			vec_sort(&loop->waits, starting_first);
			loop->waits.count = MIN(loop->waits.count, waits_left / 2);
			waits_left -= loop->waits.count;
			vec_push(&loops.found, *loop);
		} else {
			loop_free(loop);
		}
	}
	return loops;
}

struct loops loops_find(const struct traces *traces)
{
	AUTO_VEC loop_vec all = { 0 };
	__attribute__((cleanup(rhythm_free))) struct rhythm rhythm;
	rhythm_init(&rhythm, traces);
	VEC_EACH(stream, &traces->streams) {
		struct loop loop;
		if (!stream->spans.count)
			continue;
		rhythm_measure(&rhythm, stream);
		if (loop_of_thread(&rhythm, stream, &loop))
			add_loop(&all, &loop);
	}
	return choose_loops(&all);
}

static bool stream_calls(const struct traces *traces, const struct stream *stream,
			 uint32_t function)
{
	VEC_EACH(span, &stream->spans)
		for (uint32_t i = 0; i < span->call_count; i++)
			if (traces->nodes.items[traces->calls.items[span->first_call + i]]
				    .function == function)
				return true;
	return false;
}

struct loops loops_by_hand(const struct traces *traces, const char *name)
{
	struct loops loops = { 0 };
	for (uint32_t module = 0; module < traces->catalog->modules.count; module++) {
		uint32_t function = catalog_lookup(traces->catalog, module, name);
		VEC_EACH(stream, &traces->streams) {
			if (function == NO_FUNCTION || !stream_calls(traces, stream, function))
				continue;
			loops.executable = stream->executable;
			struct loop *loop = vec_push(&loops.found,
						     { stream->executable,
						       function,
						       { .is_contained = true, .by_hand = true } });
			loop_add_marker(loop, (struct location){ 0 }, function);
			return loops;
		}
	}
	return loops;
}

void loops_free(struct loops *loops)
{
	VEC_EACH(loop, &loops->found)
		loop_free(loop);
	vec_free(&loops->found);
	vec_free(&loops->waiting_code);
}
