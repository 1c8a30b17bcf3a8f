#include "guard/learn/learner.h"

#include "base/notice.h"
#include "base/text.h"
#include "guard/learn/analysis.h"
#include "guard/learn/timing.h"
#include "guard/link/guards.h"

enum {
	FEWEST_JIT_SPANS = 3,
	FEWEST_WAKES = 5, // In a slice. An idle program's timers wake it too, but seldom.
	// A server that is starting glances at its clients now and then, and answers only probes.
	// One that never blocks because it polls busily, or is saturated, does so far more often.
	MOST_GLANCES = 400,
};

struct learner *learner_new(struct shmem *shmem, const struct listener *listener,
			    const struct learn_options *options)
{
	struct learner *learner = xcalloc(1, sizeof(*learner));
	learner->options = *options;
	learner->shmem = shmem;
	learner->listener = listener;
	learner->catalog.wraps_transfers = shmem->board->stops_by_ptrace;
	traces_init(&learner->traces, &learner->catalog);
	learner->collector = (struct collector){ .shmem = shmem, .traces = &learner->traces };
	shmem->board->trace_window = RING_RECORDS;
	return learner;
}

void learner_free(struct learner *learner)
{
	collector_stop(&learner->collector);
	traces_free(&learner->traces);
	catalog_free(&learner->catalog);
	profile_free(learner->profile);
	free(learner);
}

// Under its real name, which is the one that /proc will give when it is inspected.
static struct image *open_module(const struct plan_request *request, pid_t asker)
{
	AUTO_FREE char *as_seen = xasprintf(
		"/proc/%d/%s/%s", asker, request->path[0] == '/' ? "root" : "cwd", request->path);
	const char *paths[] = { request->path, as_seen };
	for (size_t i = 0; i < LENGTH(paths); i++) {
		AUTO_FREE char *real = realpath(paths[i], NULL);
		AUTO(image_free) struct image *image = NULL;
		if (real && !error_discard(image_open(real, &image)) &&
		    module_id_equal(&image->id, &request->id))
			return take(&image);
	}
	return NULL;
}

static bool wants_module(const struct learner *learner, const struct module_id *id)
{
	return !learner->profile && learner->catalog.modules.count < MAX_MODULES &&
	       catalog_find_module(&learner->catalog, id) < 0 &&
	       !shmem_find_plan(learner->shmem, PHASE_TRACE, id);
}

void learner_add_module(struct learner *learner, struct image *image)
{
	if (!wants_module(learner, &image->id)) {
		image_free(image);
		return;
	}
	AUTO_FREE struct plan *plan = catalog_add(&learner->catalog, image);
	if (!shmem_post_plan(learner->shmem, plan))
		notice("there is no room to trace %s; its functions will not tell types apart",
		       image->path);
}

// A bounded number, so that a flood of them cannot starve the other work.
static void answer_agents(struct learner *learner)
{
	struct plan_request request;
	pid_t asker;
	for (int i = 0; i < 16 && listener_next_request(learner->listener, &request, &asker); i++) {
		struct image *image =
			wants_module(learner, &request.id) ? open_module(&request, asker) : NULL;
		if (image)
			learner_add_module(learner, image);
		if (!learner->profile && !shmem_find_plan(learner->shmem, PHASE_TRACE, &request.id))
			shmem_post_plan(learner->shmem, &(struct plan){ request.id, PHASE_TRACE,
									.module = MAX_MODULES });
	}
}

static void warn_if_jit(struct learner *learner)
{
	// After an attach, the code of a library that loads late is just as unknown.
	if (learner->has_warned_of_jit || learner->shmem->attached ||
	    learner->traces.jit_span_count < FEWEST_JIT_SPANS)
		return;
	learner->has_warned_of_jit = true;
	notice_with_detail(
		"warning: the program compiles code at run time, and perfguard cannot guard, name or unwind that code",
		"Requests that differ only there share a type, and a loop that lies there may be missed. For stalls within it, use the language's own profiler.");
}

void learner_listen(struct learner *learner)
{
	if (learner->listener)
		answer_agents(learner);
	collector_run(&learner->collector, false);
	warn_if_jit(learner);
}

bool learner_had_load(struct learner *learner, bool counts_wakes)
{
	const struct traces *traces = &learner->traces;
	uint64_t requests = traces->request_count - learner->requests_before;
	uint64_t early = traces->early_request_count - learner->early_before;
	uint64_t wakes = traces->wake_count - learner->wakes_before;
	learner->requests_before += requests;
	learner->early_before += early;
	learner->wakes_before += wakes;
	uint64_t spans = traces->span_count - MIN(learner->spans_before, traces->span_count);
	learner->spans_before = traces->span_count;
	if (requests)
		return requests > early || spans > MOST_GLANCES;
	return counts_wakes && wakes >= FEWEST_WAKES;
}

struct profile *learner_analyse(struct learner *learner, uint64_t *unit_count)
{
	warn_if_jit(learner);
	struct analysis_options options = { learner->options.unit, learner->options.floor_ns,
					    learner->shmem->ticks_per_ns };
	return analysis_run(&learner->traces, &options, unit_count);
}

struct error *learner_begin_timing(struct learner *learner, uint64_t fewest_units)
{
	uint64_t unit_count;
	AUTO(profile_free) struct profile *profile = learner_analyse(learner, &unit_count);
	if (!profile || unit_count < fewest_units)
		return NULL;
	struct error *err = guards_post(learner->shmem, profile, NULL, false);
	if (err)
		return error_wrap(err, "cannot time the types with guards alone");
	if (!learner->options.is_quiet)
		notice("found %zu loop%s and %zu type%s in %s units; "
		       "now timing them, with the tracing taken out",
		       profile->loops.count, text_plural(profile->loops.count),
		       profile->types.count, text_plural(profile->types.count), COUNT(unit_count));
	learner->profile = take(&profile);
	collector_stop(&learner->collector);
	traces_free(&learner->traces);
	return NULL;
}

uint64_t learner_timed_units(const struct learner *learner, size_t class)
{
	uint64_t count = 0;
	for (unsigned i = 0; i < BUCKET_COUNT; i++)
		count += learner->histograms.counts[class][i];
	return count;
}

struct profile *learner_take_profile(struct learner *learner)
{
	struct profile *profile = take(&learner->profile);
	for (size_t i = 0; i < profile->types.count; i++)
		latencies_set(&profile->types.items[i].latencies, learner->histograms.counts[i],
			      learner->shmem->ticks_per_ns);
	for (size_t i = 0; i < profile->loops.count; i++)
		profile->loops.items[i].untyped_count =
			learner_timed_units(learner, profile->types.count + i);
	timing_measure_backlogs(profile, &learner->histograms, learner->shmem);
	return profile;
}
