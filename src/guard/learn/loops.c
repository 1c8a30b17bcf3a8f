#include "guard/learn/loops.h"

#include "guard/learn/thread_loop.h"

enum { FEWEST_TURNS = 5 };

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
static uint64_t weigh(const struct loop *loop)
{
	return (loop->takes_requests ? 100 : 1) * loop->waits_woken + loop->turns;
}

static uint32_t choose_executable(const loop_vec *loops)
{
	const struct loop *best = NULL;
	VEC_EACH(loop, loops)
		if (loop->turns >= FEWEST_TURNS && (!best || weigh(loop) > weigh(best)))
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
			VEC_EACH(function, &loop->waiting_code)
				vec_push(&loops.waiting_code, *function);
		if (is_ours && !busiest && loop->turns >= FEWEST_TURNS)
			busiest = loop;
		if (is_ours && busiest && loops.found.count < MAX_LOOPS &&
		    is_worth_guarding(loop, busiest, others_serve)) {
			if (loop->is_interpreter) // A thread that ran little may not have shown it.
				loop_drop_markers(loop);
			loop->rule.is_contained &= loop->markers.count == 1;
			vec_sort(&loop->waits, starting_first);
			loop->waits.count = MIN(loop->waits.count, waits_left / 2);
			waits_left -= loop->waits.count;
			vec_push(&loops.found, *loop);
		} else {
			loop_free(loop);
		}
	}
	u32_vec_make_set(&loops.waiting_code);
	return loops;
}

struct loops loops_find(const struct traces *traces)
{
	AUTO_VEC loop_vec all = { 0 };
	CLEANUP(rhythm_free) struct rhythm rhythm;
	rhythm_init(&rhythm, traces);
	VEC_EACH(stream, &traces->streams) {
		struct loop loop;
		if (!stream->spans.count)
			continue;
		rhythm_measure(&rhythm, stream);
		if (thread_loop_find(&rhythm, stream, &loop))
			add_loop(&all, &loop);
	}
	return choose_loops(&all);
}

static bool stream_calls(const struct traces *traces, const struct stream *stream,
			 uint32_t function)
{
	const struct node *nodes = traces->nodes.items;
	VEC_EACH(span, &stream->spans)
		for (uint32_t i = 0; i < span->call_count; i++)
			if (nodes[traces->calls.items[span->first_call + i]].function == function)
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
			struct loop *loop =
				vec_push(&loops.found, { stream->executable, function });
			loop->rule = (struct loop_rule){ .is_contained = true, .by_hand = true };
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
