#include "guard/learn/loop/loops.h"

#include "base/text.h"
#include "guard/learn/loop/thread_loop.h"

enum {
	FEWEST_TURNS = 5,
	REQUEST_WEIGHT = 100, // Of a wake that brings a request, over any other turn.
};

// A loop that takes no requests may still be a pool's worker, if it is woken for this share of its
// turns, and does this share as much as the busiest.
#define LEAST_WOKEN_SHARE 0.5
#define LEAST_WORKER_SHARE 0.2

static void add_loop(loop_vec *loops, const struct traces *traces, struct loop loop)
{
	struct loop *same = NULL;
	VEC_EACH(known, loops)
		if (known->executable == loop.executable && known->function == loop.function &&
		    known->profile.rule.one_shot == loop.profile.rule.one_shot &&
		    known->profile.rule.follows_requests == loop.profile.rule.follows_requests &&
		    known->rejection == loop.rejection)
			same = known;
	if (same) {
		loop_merge(same, &loop);
		loop_free(&loop);
	}
	candidates_trim(same ? &same->candidates : &vec_push(loops, loop)->candidates, traces);
}

static int busiest_first(const void *left, const void *right)
{
	const struct loop *a = left, *b = right;
	return COMPARE(b->calls, a->calls);
}

// A launcher's few turns must not outweigh the program's, nor a timer's many a server's few.
static uint64_t weigh(const struct loop *loop)
{
	return (loop->takes_requests ? REQUEST_WEIGHT : 1) * loop->waits_woken + loop->turns;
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
static enum rejection judge_loop(const struct loop *loop, const struct loop *busiest,
				 bool others_serve)
{
	if (loop->profile.rule.follows_requests)
		return REJECT_NONE;
	if (!loop->profile.markers.count && !loop->profile.waits.count)
		return REJECT_NO_START;
	if (loop->profile.rule.one_shot)
		return loop == busiest ? REJECT_NONE : REJECT_CUT_SHORT;
	if (loop->takes_requests || (loop == busiest && !others_serve))
		return REJECT_NONE;
	if ((double)loop->waits_woken < LEAST_WOKEN_SHARE * (double)loop->waits_seen)
		return REJECT_TIMER;
	bool does_little = (double)loop->calls < LEAST_WORKER_SHARE * (double)busiest->calls;
	return does_little ? REJECT_BACKGROUND : REJECT_NONE;
}

static int starting_first(const void *left, const void *right)
{
	const struct wait_rule *a = left, *b = right;
	return COMPARE(b->starts_unit, a->starts_unit) ?: COMPARE(a->frame_count, b->frame_count);
}

// Each loop may have half of the waits that are left, so that the last has some too.
static void fit_to_rules(struct loops *loops, struct loop *loop, const struct traces *traces)
{
	struct profile_loop *found = &loop->profile;
	found->rule.is_contained &= found->markers.count == 1;
	vec_sort(&found->waits, starting_first);
	size_t waits_left = MAX_WAITS, before = found->markers.count + found->waits.count;
	VEC_EACH(earlier, &loops->found)
		waits_left -= earlier->profile.waits.count;
	loop_keep_first(loop, traces, MAX_LOOP_MARKERS, waits_left / 2, REJECT_OVER_LIMIT);
	loops->left_out += before - found->markers.count - found->waits.count;
}

// An interpreter's loop takes in every thread that serves, so it has no other beside it. Whichever
// side reads more from clients is guarded; with no clients, the one that has the busiest loop.
static void choose_side(loop_vec *all)
{
	uint64_t reads[2] = { 0 };
	const struct loop *busiest = NULL;
	VEC_EACH(loop, all) {
		if (!loop->rejection) {
			reads[loop->profile.rule.follows_requests] += loop->client_reads;
			busiest = busiest ?: loop;
		}
	}
	bool follows = reads[0] == reads[1] ? busiest && busiest->profile.rule.follows_requests
					    : reads[true] > reads[false];
	VEC_EACH(loop, all)
		if (!loop->rejection && loop->profile.rule.follows_requests != follows)
			loop->rejection =
				follows ? REJECT_BESIDE_INTERPRETER : REJECT_BESIDE_NATIVE;
}

static struct loops choose_loops(loop_vec *all, const struct traces *traces)
{
	struct loops loops = { .executable = choose_executable(all) };
	vec_sort(all, busiest_first);
	const struct loop *busiest = NULL;
	bool others_serve = false;
	VEC_EACH(loop, all) {
		if (loop->executable == loops.executable)
			VEC_EACH(function, &loop->waiting_code)
				vec_push(&loops.waiting_code, *function);
		if (!loop->rejection && loop->turns < FEWEST_TURNS)
			loop->rejection = REJECT_FEW_TURNS;
		if (!loop->rejection && loop->executable != loops.executable)
			loop->rejection = REJECT_OTHER_PROGRAM;
	}
	choose_side(all);
	VEC_EACH(loop, all) {
		others_serve |= !loop->rejection && loop->takes_requests;
		if (!loop->rejection && !busiest)
			busiest = loop;
	}
	VEC_EACH(loop, all) {
		if (busiest && !loop->rejection)
			loop->rejection = judge_loop(loop, busiest, others_serve);
		if (!loop->rejection && loops.found.count == MAX_LOOPS) {
			loop->rejection = REJECT_OVER_LIMIT;
			loops.left_out++;
		}
		if (!loop->rejection)
			fit_to_rules(&loops, loop, traces);
		vec_push(loop->rejection ? &loops.rejected : &loops.found, *loop);
	}
	u32_vec_make_set(&loops.waiting_code);
	return loops;
}

struct loops loops_find(const struct traces *traces)
{
	AUTO_VEC loop_vec all = { 0 };
	CLEANUP(thread_stats_free) struct thread_stats stats;
	thread_stats_init(&stats, traces);
	VEC_EACH(stream, &traces->streams) {
		if (!stream->spans.count)
			continue;
		thread_stats_measure(&stats, stream);
		add_loop(&all, traces, thread_loop_find(&stats, stream));
	}
	return choose_loops(&all, traces);
}

static bool stream_calls(const struct traces *traces, const struct stream *stream,
			 uint32_t function)
{
	const struct node *nodes = traces->nodes.items;
	VEC_EACH(span, &stream->spans)
		for (uint32_t i = 0; i < span->call_count; i++)
			if (nodes[span_calls(traces, span)[i]].function == function)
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
			loop->profile.rule =
				(struct loop_rule){ .is_contained = true, .by_hand = true };
			loop_add_marker(loop, (struct location){ 0 },
					catalog_start(traces->catalog, function));
			return loops;
		}
	}
	return loops;
}

static void describe_each(const loop_vec *loops, const struct traces *traces, uint32_t executable,
			  struct profile *profile)
{
	VEC_EACH(loop, loops) {
		const char *path = traces->catalog->modules.items[loop->executable].image->path;
		vec_push(&profile->candidates,
			 { xstrdup("loop"), catalog_label(traces->catalog, loop->function),
			   xstrdup(text_base_name(path)),
			   xstrdup(rejection_meaning(loop->rejection)), loop->turns });
		if (loop->executable == executable)
			candidates_describe(&loop->candidates, traces, profile);
	}
}

void loops_describe(const struct loops *loops, const struct traces *traces, struct profile *profile)
{
	describe_each(&loops->found, traces, loops->executable, profile);
	describe_each(&loops->rejected, traces, loops->executable, profile);
	profile->left_out = loops->left_out;
}

void loops_free(struct loops *loops)
{
	VEC_EACH(loop, &loops->found)
		loop_free(loop);
	VEC_EACH(loop, &loops->rejected)
		loop_free(loop);
	vec_free(&loops->found);
	vec_free(&loops->rejected);
	vec_free(&loops->waiting_code);
}
