#include "guard/watch/recorder.h"

#include "base/clock.h"
#include "base/text.h"
#include "guard/inspect/sockets.h"

#include <errno.h>
#include <pthread.h>

enum { MOST_WAITING = 512, MOST_WITH_LAST_WORDS = 8 * MOST_WAITING };

struct recorder_job {
	enum { JOB_INCIDENT, JOB_PEER, JOB_COUNTS } kind;
	struct raw_incident raw; // For a peer, only the serial.
	bool is_resolved, was_offered;

	pid_t pid; // The process that has the link.
	char *link;

	struct latency_count *counts;
	size_t count;
	uint64_t unstored;
};

typedef VEC(struct recorder_job) job_vec;

// What we remember of an incident until its final version.
struct open_incident {
	uint64_t serial;
	int64_t id;
	char *peer;
	char *holder_link, *holder_peer;
	bool was_announced;
};

struct recorder {
	struct recorder_options options;
	pthread_t thread;
	pthread_mutex_t lock; // Guards the fields down to the blank line.
	pthread_cond_t changed;
	job_vec incoming;
	uint64_t dropped;
	bool is_stopping;

	job_vec waiting; // For the store to take them.
	VEC(struct open_incident) open;
	bool has_warned;
};

static struct open_incident *find_open(struct recorder *recorder, uint64_t serial)
{
	VEC_EACH(open, &recorder->open)
		if (open->serial == serial)
			return open;
	return vec_push(&recorder->open, { serial });
}

static void close_open(struct recorder *recorder, struct open_incident *open)
{
	free(open->peer);
	free(open->holder_link);
	free(open->holder_peer);
	*open = recorder->open.items[--recorder->open.count];
}

// Once only, since by the incident's end that client may have gone.
static void resolve_holders_peer(struct open_incident *open, struct holder *holder)
{
	if (!holder->peer)
		return;
	AUTO_FREE char *link = holder->peer;
	if (!open->holder_link || strcmp(link, open->holder_link) != 0) {
		free(open->holder_link);
		free(open->holder_peer);
		open->holder_peer = sockets_peer(holder->pid, link, NULL);
		open->holder_link = take(&link);
	}
	holder->peer = xstrdup(open->holder_peer);
}

// A job may have to be tried again, but is resolved and announced only once.
static void resolve(struct recorder *recorder, struct recorder_job *job)
{
	struct incident *incident = job->raw.incident;
	struct open_incident *open = find_open(recorder, job->raw.serial);
	incident->id = open->id;
	if (job->is_resolved)
		return;
	job->is_resolved = true;
	raw_incident_resolve(&job->raw, recorder->options.run.profile);
	if (open->peer && !job->raw.is_unasked)
		incident->peer = xstrdup(open->peer);
	resolve_holders_peer(open, &incident->holder);
	if (incident->blocked_on && text_starts_with(incident->blocked_on, "socket:")) {
		AUTO_FREE char *socket = incident->blocked_on;
		char *peer = recorder->options.names_peers
				     ? sockets_peer(incident->pid, socket, NULL)
				     : NULL;
		incident->blocked_on = peer ?: xstrdup("a socket");
	}
}

// People hear of an incident when it first hangs, and when it ends.
static void announce(struct recorder *recorder, struct recorder_job *job)
{
	struct incident *incident = job->raw.incident;
	struct open_incident *open = find_open(recorder, job->raw.serial);
	bool is_news = open->was_announced ? job->raw.is_final && incident->finished
					   : job->raw.is_final || incident_is_hanging(incident);
	if (is_news && !job->was_offered) {
		VEC_EACH(sink, &recorder->options.sinks)
			if (sink->ops->announce)
				sink->ops->announce(sink->state, incident, &recorder->options.run);
		open->was_announced = true;
	}
	job->was_offered = true;
}

static struct error *store_job(struct recorder *recorder, const struct recorder_job *job)
{
	struct store *store = recorder->options.store;
	struct error *err = store_begin_run(store, &recorder->options.run);
	if (err)
		return err;
	if (job->kind == JOB_COUNTS)
		return store_add_counts(store, job->counts, job->count, job->unstored);
	struct open_incident *open = find_open(recorder, job->raw.serial);
	struct incident *incident = job->raw.incident;
	if (!incident)
		return open->id ? store_remove_incident(store, open->id) : NULL;
	err = store_put_incident(store, incident);
	open->id = incident->id;
	return err;
}

// Takes the error.
static void note_failure(struct recorder *recorder, struct error *err)
{
	recorder->options.stats->store_failures++;
	if (recorder->has_warned)
		error_free(err);
	else
		error_print(error_wrap(err, "incidents are announced, but not stored for now"));
	recorder->has_warned = true;
}

// False if the store may take it later.
static bool process_job(struct recorder *recorder, struct recorder_job *job)
{
	if (job->kind == JOB_PEER) {
		find_open(recorder, job->raw.serial)->peer =
			sockets_peer(job->pid, job->link, NULL);
		return true;
	}
	if (job->raw.incident)
		resolve(recorder, job);
	struct error *err = store_job(recorder, job);
	// Only after it is stored: whoever reads the notice can count on finding it.
	if (job->raw.incident)
		announce(recorder, job);
	bool may_pass = err && err->code == EAGAIN;
	if (err)
		note_failure(recorder, err);
	return !may_pass;
}

static uint64_t overruns_in(const struct recorder_job *job)
{
	return job->unstored + (job->raw.incident && job->raw.is_final);
}

static void job_free(struct recorder_job *job)
{
	raw_incident_free(&job->raw);
	free(job->link);
	free(job->counts);
}

static void retire(struct recorder *recorder, struct recorder_job *job, bool is_stored)
{
	uint64_t lost = is_stored ? 0 : overruns_in(job);
	if (job->raw.is_final)
		close_open(recorder, find_open(recorder, job->raw.serial));
	job_free(job);
	pthread_mutex_lock(&recorder->lock);
	recorder->dropped += lost;
	pthread_mutex_unlock(&recorder->lock);
}

// Without it, the store would say for ever that the incident was still running.
static bool is_last_word(struct recorder *recorder, const struct recorder_job *job)
{
	return job->raw.is_final && find_open(recorder, job->raw.serial)->id;
}

// While the store refuses, later incidents are still announced, and all wait their turn. If they
// are many, the oldest give up theirs.
static void process_waiting(struct recorder *recorder, bool gives_up)
{
	bool is_stuck = false;
	size_t kept = 0;
	VEC_EACH(job, &recorder->waiting) {
		bool is_stored = !is_stuck && process_job(recorder, job);
		if (is_stuck && job->raw.incident) {
			resolve(recorder, job);
			announce(recorder, job);
		}
		is_stuck = !is_stored && !gives_up;
		bool is_old = vec_last(&recorder->waiting) - job >= MOST_WAITING / 2;
		if (is_stuck && (!is_old || is_last_word(recorder, job)))
			recorder->waiting.items[kept++] = *job;
		else
			retire(recorder, job, is_stored);
	}
	recorder->waiting.count = kept;
}

static bool poll_sinks(const struct recorder *recorder)
{
	bool has_work = false;
	VEC_EACH(sink, &recorder->options.sinks)
		has_work |= sink->ops->poll && sink->ops->poll(sink->state);
	return has_work;
}

static void *work(void *argument)
{
	struct recorder *recorder = argument;
	bool sinks_are_busy = false;
	pthread_mutex_lock(&recorder->lock);
	while (!recorder->is_stopping || recorder->incoming.count || recorder->waiting.count) {
		struct timespec retry = clock_timespec(clock_now_ns() + NS_PER_S);
		bool has_news = recorder->is_stopping || recorder->incoming.count;
		if (!has_news && !recorder->waiting.count && !sinks_are_busy)
			pthread_cond_wait(&recorder->changed, &recorder->lock);
		else if (!has_news)
			pthread_cond_clockwait(&recorder->changed, &recorder->lock, CLOCK_MONOTONIC,
					       &retry);
		VEC_EACH(job, &recorder->incoming)
			vec_push(&recorder->waiting, *job);
		recorder->incoming.count = 0;
		bool gives_up = recorder->is_stopping;
		pthread_mutex_unlock(&recorder->lock);
		if (gives_up)
			store_hurry(recorder->options.store);
		process_waiting(recorder, gives_up);
		sinks_are_busy = poll_sinks(recorder);
		pthread_mutex_lock(&recorder->lock);
	}
	pthread_mutex_unlock(&recorder->lock);
	return NULL;
}

struct error *recorder_start(const struct recorder_options *options, struct recorder **out)
{
	AUTO_FREE struct recorder *recorder = xcalloc(1, sizeof(*recorder));
	recorder->options = *options;
	pthread_mutex_init(&recorder->lock, NULL);
	pthread_cond_init(&recorder->changed, NULL);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 2 << 20); // The demangler recurses.
	int code = pthread_create(&recorder->thread, &attributes, work, recorder);
	pthread_attr_destroy(&attributes);
	if (code)
		return error_hint(error_os(code, "cannot start a thread"),
				  "Raise the limits on processes and memory (ulimit -u, -v).");
	options->stats->profile = options->run.profile;
	*out = take(&recorder);
	return NULL;
}

void recorder_stop(struct recorder *recorder)
{
	pthread_mutex_lock(&recorder->lock);
	recorder->is_stopping = true;
	pthread_cond_signal(&recorder->changed);
	pthread_mutex_unlock(&recorder->lock);
	pthread_join(recorder->thread, NULL);
	if (recorder->dropped)
		process_job(recorder,
			    &(struct recorder_job){ JOB_COUNTS, .unstored = recorder->dropped });
	while (recorder->open.count)
		close_open(recorder, recorder->open.items);
	vec_free(&recorder->open);
	vec_free(&recorder->incoming);
	vec_free(&recorder->waiting);
	free(recorder);
}

static void enqueue(struct recorder *recorder, struct recorder_job job)
{
	pthread_mutex_lock(&recorder->lock);
	bool may_be_last_word = job.raw.is_final && job.raw.is_update;
	bool has_room =
		recorder->incoming.count < (may_be_last_word ? MOST_WITH_LAST_WORDS : MOST_WAITING);
	if (has_room && job.kind == JOB_COUNTS) {
		job.unstored += recorder->dropped;
		recorder->dropped = 0;
	}
	if (has_room)
		vec_push(&recorder->incoming, job);
	else
		recorder->dropped += overruns_in(&job);
	pthread_cond_signal(&recorder->changed);
	pthread_mutex_unlock(&recorder->lock);
	if (!has_room)
		job_free(&job);
}

void recorder_add(struct recorder *recorder, struct raw_incident *raw)
{
	stats_note(recorder->options.stats, raw->serial, raw->class, raw->incident, raw->is_final);
	enqueue(recorder, (struct recorder_job){ JOB_INCIDENT, *raw });
}

void recorder_add_peer(struct recorder *recorder, uint64_t serial, pid_t pid, char *link)
{
	enqueue(recorder, (struct recorder_job){ JOB_PEER, { serial }, .pid = pid, .link = link });
}

void recorder_add_counts(struct recorder *recorder, struct latency_count *counts, size_t count,
			 uint64_t unstored)
{
	recorder->options.stats->unexamined += unstored;
	struct recorder_job job = { JOB_COUNTS, .counts = counts, .count = count,
				    .unstored = unstored };
	enqueue(recorder, job);
}
