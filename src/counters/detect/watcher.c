#include "counters/detect/watcher.h"

#include "base/clock.h"

#include <math.h>

enum {
	MOST_STACKS = 64, // Unwound for one finding.
	MOST_WATCHED_THREADS = 4096,
};

// The first stack that was seen with this leaf function, and how many samples have had that leaf.
struct leaf_stack {
	uint64_t leaf;
	unsigned samples;
	json_t *stack;
};

struct episode {
	uint64_t windows;
	int64_t start_ns, end_ns, number;
	double peak;
	json_t *moved; // At the peak.
	unsigned stacks;
	VEC(struct leaf_stack) leaves;
};

struct watched_thread {
	pid_t pid, tid;
	unsigned samples; // In the window so far.
	int64_t times_ns[LONGEST_WINDOW];
	float counts[MOST_FEATURES];
	struct episode episode;
};

static void report(struct watcher *watcher, struct watched_thread *thread, bool is_finished)
{
	struct episode *episode = &thread->episode;
	const struct leaf_stack *typical = episode->leaves.items;
	VEC_EACH(seen, &episode->leaves)
		if (seen->samples > typical->samples)
			typical = seen;
	int64_t unix_ns = clock_unix_ns(episode->start_ns);
	AUTO_JSON json_t *finding = json_pack(
		"{ss ss si si so ss so sb sI sf sf sO sO sO?}", "kind", "anomaly", "time",
		text_time(unix_ns).text, "pid", thread->pid, "tid", thread->tid, "program",
		json_text(watcher->program), "source", count_source_name(watcher->origin->source),
		"elapsed_ms", json_ms(episode->end_ns - episode->start_ns), "finished", is_finished,
		"windows", (json_int_t)episode->windows, "score", episode->peak, "threshold",
		watcher->model->threshold, "moved", episode->moved, "stack", typical->stack,
		"culprit", json_array_get(typical->stack, 0));
	watcher->on_finding(watcher->context, finding, episode->number, is_finished);
}

static void end_episode(struct watcher *watcher, struct watched_thread *thread)
{
	struct episode *episode = &thread->episode;
	if (episode->number)
		report(watcher, thread, true);
	json_decref(episode->moved);
	VEC_EACH(seen, &episode->leaves)
		json_decref(seen->stack);
	vec_free(&episode->leaves);
	*episode = (struct episode){ 0 };
}

static void note_stack(struct resolver *resolver, struct episode *episode,
		       const struct sample *sample)
{
	const struct stack *stack = resolver_unwind(resolver, sample);
	uint64_t leaf = hash_mix((uintptr_t)stack->frames->file, stack->frames->function);
	episode->stacks++;
	VEC_EACH(seen, &episode->leaves) {
		if (seen->leaf == leaf) {
			seen->samples++;
			return;
		}
	}
	json_t *labels = json_array();
	for (size_t i = 0; i < stack->count; i++) {
		AUTO_FREE char *label = resolver_label(resolver, &stack->frames[i]);
		json_array_append_new(labels, json_text(label));
	}
	vec_push(&episode->leaves, { leaf, 1, labels });
}

static void extend_episode(struct watcher *watcher, struct watched_thread *thread,
			   const struct sample *sample, double score)
{
	struct episode *episode = &thread->episode;
	if (!episode->windows++)
		episode->start_ns = thread->times_ns[0];
	episode->end_ns = sample->time_ns;
	if (!episode->moved || score > episode->peak) {
		json_decref(episode->moved);
		episode->moved = model_moves(watcher->model, watcher->origin, thread->counts);
		episode->peak = score;
	}
	if (episode->stacks < MOST_STACKS)
		note_stack(watcher->resolver, episode, sample);
	if (episode->windows == watcher->least_windows) {
		episode->number = (int64_t)++watcher->findings;
		report(watcher, thread, false);
	}
}

static int64_t last_seen_ns(const struct watched_thread *thread)
{
	return thread->times_ns[thread->samples - 1];
}

// Among too many threads, the least recently sampled is evicted.
static struct watched_thread *new_thread_entry(struct watcher *watcher)
{
	if (watcher->threads.count < MOST_WATCHED_THREADS)
		return vec_extend(&watcher->threads, 1);
	struct watched_thread *stalest = watcher->threads.items;
	VEC_EACH(thread, &watcher->threads)
		if (last_seen_ns(thread) < last_seen_ns(stalest))
			stalest = thread;
	end_episode(watcher, stalest);
	return stalest;
}

static struct watched_thread *find_thread(const struct watcher *watcher, pid_t tid)
{
	uint64_t place = map_get(&watcher->places, tid);
	if (!place || place > watcher->threads.count)
		return NULL;
	struct watched_thread *thread = &watcher->threads.items[place - 1];
	return thread->tid == tid ? thread : NULL;
}

static void note_place(struct watcher *watcher, const struct watched_thread *thread)
{
	*map_at(&watcher->places, thread->tid) = thread - watcher->threads.items + 1;
}

static struct watched_thread *thread_of(struct watcher *watcher, const struct sample *sample)
{
	struct watched_thread *thread = find_thread(watcher, sample->tid);
	if (thread)
		return thread;
	thread = new_thread_entry(watcher);
	*thread = (struct watched_thread){ sample->pid, sample->tid };
	note_place(watcher, thread);
	return thread;
}

static void on_sample(void *context, const struct sample *sample)
{
	struct watcher *watcher = context;
	const struct model *model = watcher->model;
	size_t events = model->origin.events.count;
	if (sample->event_count != events + 1)
		return;
	struct watched_thread *thread = thread_of(watcher, sample);
	if (thread->samples == model->window) {
		thread->samples--;
		memmove(thread->counts, thread->counts + events,
			thread->samples * events * sizeof(float));
		memmove(thread->times_ns, thread->times_ns + 1, thread->samples * sizeof(int64_t));
	}
	for (size_t i = 0; i < events; i++)
		thread->counts[thread->samples * events + i] = (float)origin_scale_to_period(
			&model->origin, sample->counts[i + 1], sample->counts[0]);
	thread->times_ns[thread->samples++] = sample->time_ns;
	if (thread->samples < model->window)
		return;

	double score = model_score(model, thread->counts);
	watcher->windows++;
	watcher->unjudged += isnan(score) != 0;
	bool is_anomalous = model_flags(model, watcher->origin, thread->counts, score);
	watcher->anomalous += is_anomalous;
	if (is_anomalous)
		extend_episode(watcher, thread, sample, score);
	else if (!isnan(score))
		end_episode(watcher, thread);
}

// A later thread with this ID starts afresh.
static void end_thread(void *context, pid_t pid, pid_t tid)
{
	struct watcher *watcher = context;
	struct watched_thread *thread = find_thread(watcher, tid);
	if (!thread)
		return;
	end_episode(watcher, thread);
	*thread = *vec_last(&watcher->threads);
	note_place(watcher, thread);
	watcher->threads.count--;
}

struct sample_sink watcher_sink(struct watcher *watcher)
{
	return (struct sample_sink){ watcher, on_sample, .on_exit = end_thread,
				     .lost = &watcher->lost };
}

void watcher_finish(struct watcher *watcher)
{
	VEC_EACH(thread, &watcher->threads)
		end_episode(watcher, thread);
	vec_free(&watcher->threads);
	map_free(&watcher->places);
}
