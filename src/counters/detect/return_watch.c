#include "counters/detect/return_watch.h"

#include <math.h>

enum { ENDED = 1 }; // In place of a thread, since a map cannot drop a key.

struct return_thread {
	uint64_t losses; // The watch's, as of this thread's last sample.
	struct rule_state {
		struct return_history history;
		enum return_verdict episode;
	} states[]; // One for each result.
};

static struct return_thread *find_thread(struct return_watch *watch, pid_t tid)
{
	uint64_t *place = map_at(&watch->threads, (uint64_t)tid);
	size_t size =
		sizeof(struct return_thread) + watch->results.count * sizeof(struct rule_state);
	if (*place <= ENDED)
		*place = (uintptr_t)xcalloc(1, size);
	return (struct return_thread *)(uintptr_t)*place;
}

static struct return_interval read_interval(const struct return_watch *watch,
					    const struct sample *sample)
{
	double counts[EVENT_INTERRUPTS + 1];
	for (size_t i = 0; i < LENGTH(counts); i++)
		counts[i] = i < sample->event_count ? sample->counts[i] : NAN;
	bool knows_misses = counts[EVENT_MISSES] >= 0;
	return (struct return_interval){
		.misses = knows_misses ? (uint64_t)counts[EVENT_MISSES] : 1,
		.instructions = knows_misses ? counts[EVENT_INSTRUCTIONS] : NAN,
		.page_faults =
			watch->events->page_faults_are_dead ? NAN : counts[EVENT_PAGE_FAULTS],
		.interrupts = counts[EVENT_INTERRUPTS],
	};
}

// Returns whether the verdict starts an episode, or makes it worse.
static bool follow_episode(struct return_result *result, struct rule_state *state,
			   enum return_verdict verdict)
{
	if (verdict == RETURNS_CLEAN)
		state->episode = RETURNS_CLEAN;
	if (verdict <= state->episode)
		return false;
	if (state->episode != RETURNS_CLEAN)
		result->episodes[state->episode]--;
	result->episodes[verdict]++;
	state->episode = verdict;
	return true;
}

static void on_sample(void *context, const struct sample *sample)
{
	struct return_watch *watch = context;
	struct return_thread *thread = find_thread(watch, sample->tid);
	struct return_interval interval = read_interval(watch, sample);
	// It is not known whose samples were lost, so every thread has a gap.
	interval.follows_loss = thread->losses != watch->losses;
	thread->losses = watch->losses;
	watch->misses_seen += interval.misses;
	struct rule_state *state = thread->states;
	VEC_EACH(result, &watch->results) {
		struct return_window worst = return_rule_judge(&result->rule, &state->history,
							       &interval, result->windows);
		if (follow_episode(result, state++, worst.verdict) && watch->on_finding)
			watch->on_finding(watch->context, &result->rule, &worst, sample);
	}
}

static void forget_thread(void *context, pid_t pid, pid_t tid)
{
	struct return_watch *watch = context;
	uint64_t thread = map_get(&watch->threads, (uint64_t)tid);
	if (thread <= ENDED)
		return;
	free((void *)(uintptr_t)thread);
	*map_at(&watch->threads, (uint64_t)tid) = ENDED;
}

struct sample_sink return_watch_sink(struct return_watch *watch)
{
	return (struct sample_sink){ watch, on_sample, .on_exit = forget_thread,
				     .lost = &watch->losses, .throttles = &watch->losses };
}

void return_watch_finish(struct return_watch *watch, uint64_t misses)
{
	VEC_EACH(result, &watch->results) {
		if (misses <= watch->misses_seen || misses < result->rule.misses)
			continue;
		result->windows[RETURNS_UNJUDGED] += misses - watch->misses_seen;
		result->episodes[RETURNS_UNJUDGED]++;
	}
}

void return_watch_free(struct return_watch *watch)
{
	MAP_EACH(entry, &watch->threads)
		if (entry->value != ENDED)
			free((void *)(uintptr_t)entry->value);
	map_free(&watch->threads);
	vec_free(&watch->results);
}

enum return_verdict return_result_verdict(const struct return_result *result)
{
	if (result->windows[RETURNS_FLAGGED])
		return RETURNS_FLAGGED;
	return result->windows[RETURNS_UNJUDGED] ? RETURNS_UNJUDGED : RETURNS_CLEAN;
}
