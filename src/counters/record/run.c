#include "counters/record/run.h"

#include "base/clock.h"
#include "base/exec.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/proc.h"
#include "counters/record/aggregate.h"
#include "model/store/recordings.h"
#include "model/store/writer.h"
#include "pmu/trust_file.h"

#include <errno.h>

#define WAIT_NS (20 * NS_PER_MS) // Until a script is noticed, its samples lack its frames.
#define URGENT_WAIT_NS (400 * NS_PER_US)
enum { LAST_SAVE_ATTEMPTS = 20 }; // Each waits half a second for the store's lock.

struct record_run {
	struct store *store;
	struct resolver *resolver;
	struct aggregate aggregate;
	struct meter *meter;
	int64_t started_ns;
	struct {
		int64_t time_ns;
		uint64_t samples, pages;
	} last_save;
};

static void release(struct record_run *run)
{
	meter_free(run->meter);
	aggregate_free(&run->aggregate);
	resolver_free(run->resolver);
	store_close(run->store);
}

static void on_sample(void *context, const struct sample *sample)
{
	struct record_run *run = context;
	aggregate_add(&run->aggregate, run->resolver, sample);
}

// Of a command line, only the program is kept: its arguments may hold secrets.
static char *name_target(const struct meter_request *request)
{
	if (!request->pid)
		return xstrdup(request->command[0]);
	struct proc_stat stat = { 0 };
	proc_read_stat(request->pid, request->pid, &stat);
	return xasprintf("%s (process %d)", stat.name, request->pid);
}

static void describe(struct recording *it, const struct meter_request *request,
		     struct sampling_mode mode)
{
	AUTO(trust_free) struct trust *trust = trust_load(request->simulation);
	it->time_ns = clock_ns(CLOCK_REALTIME);
	it->command = name_target(request);
	it->event = xstrdup(mode.event);
	it->source = mode.source;
	it->trust = trust_verdict(trust, mode.event);
	it->precision = mode.precision;
	it->period = mode.period;
	it->frequency_hz = mode.frequency_hz;
	it->covers_kernel = mode.covers_kernel;
	it->has_stacks = true;
}

static struct error *save(struct record_run *run)
{
	struct recording *recording = run->aggregate.recording;
	if (!recording->finished)
		recording->elapsed_ns = clock_now_ns() - run->started_ns;
	recording->skid = aggregate_skid(&run->aggregate);
	uint64_t pages_before = database_pages_written(run->store);
	struct error *err = store_put_recording(run->store, recording);
	run->last_save.time_ns = clock_now_ns();
	run->last_save.samples = recording->all.samples;
	run->last_save.pages = err ? 0 : database_pages_written(run->store) - pages_before;
	return err;
}

// A large recording rewrites many pages at each save, so it is saved only after enough new samples.
static bool is_save_due(const struct record_run *run)
{
	enum { FEW_PAGES = 16, SAMPLES_PER_PAGE = 16, LONGEST_WAIT_S = 30 };
	const struct recording *recording = run->aggregate.recording;
	if (clock_now_ns() - run->last_save.time_ns < NS_PER_S)
		return false;
	return run->last_save.pages <= FEW_PAGES ||
	       recording->all.samples - run->last_save.samples >=
		       SAMPLES_PER_PAGE * run->last_save.pages ||
	       clock_now_ns() - run->last_save.time_ns >= LONGEST_WAIT_S * NS_PER_S;
}

// A store that cannot be written for a while loses nothing, and is no reason to leave the program.
static struct error *sample_to_end(struct record_run *run)
{
	struct error *err = NULL;
	for (bool has_ended = false; !err && !has_ended;) {
		struct error *unsaved = is_save_due(run) ? save(run) : NULL;
		if (unsaved)
			NOTICE_ONCE("%s. The samples are kept, and it will be tried again.",
				    unsaved->message);
		error_free(unsaved);
		err = meter_wait(run->meter,
				 resolver_is_urgent(run->resolver) ? URGENT_WAIT_NS : WAIT_NS,
				 &has_ended);
	}
	run->aggregate.recording->elapsed_ns = clock_now_ns() - run->started_ns;
	run->aggregate.recording->finished = !err;
	return err;
}

static struct error *save_at_last(struct record_run *run)
{
	struct error *err = save(run);
	for (int attempt = 1; err && err->code == EAGAIN && attempt < LAST_SAVE_ATTEMPTS;
	     attempt++) {
		error_free(err);
		err = save(run);
	}
	return err;
}

struct error *record_open_store(const char *path, struct store **store)
{
	struct error *err = store_open_to_write(path, 0, store);
	if (!err)
		err = database_begin(*store) ?: database_commit_if(*store, true);
	if (err && err->code == EAGAIN && *store)
		error_free(take(&err));
	return err;
}

struct error *record_run(struct meter_request request, const char *store_path,
			 struct recording *recording, int *status)
{
	CLEANUP(release)
	struct record_run run = {
		.resolver = resolver_new(true, NULL),
		.aggregate.recording = recording,
	};
	request.sampling.wants_precision = request.sampling.wants_stacks = true;
	struct sample_sink sink = { &run, on_sample, .lost = &recording->lost,
				    .throttles = &recording->throttles };
	request.sampling.sink = resolver_sink(run.resolver, sink);
	*status = EXIT_OWN_FAILURE;
	struct error *err = record_open_store(store_path, &run.store);
	if (!err)
		err = meter_start(&request, &run.meter, status);
	if (err)
		return err;
	run.started_ns = clock_now_ns();
	// Each sampled file stays open. The program has started, and keeps its own limit.
	file_allow_all_descriptors();
	describe(recording, meter_request(run.meter), meter_sampling_mode(run.meter));
	err = sample_to_end(&run);
	struct error *unsaved = save_at_last(&run);
	if (err)
		error_print(take(&unsaved));
	err = err ?: unsaved;
	*status = err ? EXIT_OWN_FAILURE : meter_wait_status(run.meter);
	return err;
}
