#include "learn/learner.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/proc.h"
#include "base/text.h"
#include "launch/guards.h"
#include "launch/tally.h"
#include "learn/analysis.h"
#include "learn/collector.h"
#include "learn/timing.h"

// Time is counted in slices, and only in those that had load.
#define SLICE_NS (NS_PER_S / 4)
enum {
	FEWEST_TRACE_SLICES = 16,
	SETTLED_SLICES = 8, // Without news, before tracing ends.
	MOST_TRACE_SLICES = 120,
	NEWS_FUNCTIONS = 12,
	ENOUGH_TRACED_UNITS = 60,
	FEWEST_TIMING_SLICES = 12,
	ENOUGH_TIMED_UNITS = 100,
	PROGRESS_SLICES = 8,
	FEWEST_JIT_SPANS = 3,
};

struct learner {
	struct learn_options options;
	struct exchange *exchange;
	struct catalog catalog;
	struct traces traces;
	struct collector collector;
	struct profile *profile; // Once tracing is over.
	struct tally tally;

	int64_t slice_end_ns;
	uint32_t slices, last_news, next_attempt;
	uint64_t requests_before, wakes_before, functions_before, timed_units;
	bool has_seen_enough, has_warned_of_jit;
};

#define PROGRESS(learner, ...) ((learner)->options.is_quiet ? (void)0 : notice(__VA_ARGS__))

struct learner *learner_new(struct exchange *exchange, const struct learn_options *options)
{
	struct learner *learner = xcalloc(1, sizeof(*learner));
	learner->options = *options;
	learner->exchange = exchange;
	traces_init(&learner->traces, &learner->catalog);
	learner->collector = (struct collector){ .exchange = exchange, .traces = &learner->traces };
	exchange->board->trace_window = RING_RECORDS;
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
static struct image *open_module(const struct board_request *request, pid_t asker)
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

// A launcher starts the program before anything is served. What a server starts is its helper.
static bool is_helper(struct learner *learner, const struct module_id *executable, pid_t pid)
{
	if (learner->profile)
		return !module_id_equal(executable, &learner->profile->modules.items[0].id);
	collector_run(&learner->collector, false);
	struct proc_stat stat;
	for (; proc_read_stat(pid, pid, &stat) && stat.parent > 1 && stat.parent != getpid();
	     pid = stat.parent) {
		AUTO_FREE char *path = file_read_link("/proc/%d/exe", stat.parent);
		VEC_EACH(module, &learner->catalog.modules)
			if (path && module->has_served && strcmp(module->image->path, path) == 0 &&
			    !module_id_equal(&module->image->id, executable))
				return true;
	}
	return false;
}

static bool answer_agent(const struct board_request *request, pid_t asker, void *context)
{
	struct learner *learner = context;
	if (request->question == ASK_JOIN)
		return !is_helper(learner, &request->id, asker);
	if (learner->profile || learner->catalog.modules.count == MAX_MODULES ||
	    catalog_find_module(&learner->catalog, &request->id) >= 0)
		return true;
	struct image *image = open_module(request, asker);
	AUTO_FREE struct plan *plan = image ? catalog_add(&learner->catalog, image) : NULL;
	if (plan && !exchange_post_plan(learner->exchange, plan))
		notice("there is no room to trace %s; its functions will not tell types apart",
		       image->path);
	return true;
}

static struct profile *analyse(struct learner *learner, uint64_t *unit_count)
{
	struct analysis_options options = { learner->options.unit, learner->options.floor_ns,
					    learner->exchange->ticks_per_ns };
	return analysis_run(&learner->traces, &options, unit_count);
}

static void try_to_end_tracing(struct learner *learner)
{
	uint64_t unit_count;
	AUTO(profile_free) struct profile *profile = analyse(learner, &unit_count);
	learner->next_attempt = learner->slices * 3 / 2;
	if (!profile || (unit_count < ENOUGH_TRACED_UNITS && !learner->options.trace_ns))
		return;
	struct error *err = guards_post(learner->exchange, profile, NULL, false);
	if (err) {
		error_print(error_wrap(err, "cannot time the types with guards alone"));
		learner->next_attempt = UINT32_MAX;
		return;
	}
	PROGRESS(
		learner,
		"found %zu loop%s and %zu type%s in %s units; now timing them, so keep the load going",
		profile->loops.count, text_plural(profile->loops.count), profile->types.count,
		text_plural(profile->types.count), COUNT(unit_count));
	learner->profile = take(&profile);
	learner->slices = 0;
	collector_stop(&learner->collector);
	traces_free(&learner->traces);
}

static void pace_tracing(struct learner *learner)
{
	const struct traces *traces = &learner->traces;
	// An idle program's timers wake it too, but seldom.
	bool had_load = traces->request_count > learner->requests_before ||
			traces->wake_count >= learner->wakes_before + 5;
	learner->requests_before = traces->request_count;
	learner->wakes_before = traces->wake_count;
	if (!had_load)
		return;
	learner->slices++;
	if (traces->functions_seen >= learner->functions_before + NEWS_FUNCTIONS)
		learner->last_news = learner->slices;
	learner->functions_before = traces->functions_seen;

	bool has_settled = learner->slices >= FEWEST_TRACE_SLICES &&
			   learner->slices >= learner->last_news + SETTLED_SLICES;
	bool is_due = learner->options.trace_ns
			      ? learner->slices * SLICE_NS >= learner->options.trace_ns
			      : has_settled || learner->slices >= MOST_TRACE_SLICES;
	if ((is_due || collector_is_full(&learner->collector)) &&
	    learner->slices >= learner->next_attempt)
		try_to_end_tracing(learner);
	else if (learner->slices % PROGRESS_SLICES == 0)
		PROGRESS(learner, "tracing: %s of load so far, in %s functions",
			 DURATION((double)learner->slices * SLICE_NS),
			 COUNT(traces->functions_seen));
}

static uint64_t timed_units(const struct learner *learner, size_t class)
{
	uint64_t count = 0;
	for (unsigned i = 0; i < BUCKET_COUNT; i++)
		count += learner->tally.fresh[class][i];
	return count;
}

// A type that was rare in the traces may never be timed often, and does not hold us up.
static const struct profile_type *find_undertimed(const struct learner *learner)
{
	const struct profile *profile = learner->profile;
	uint64_t traced = 0;
	VEC_EACH(type, &profile->types)
		traced += type->timing.samples;
	VEC_EACH(type, &profile->types)
		if (50 * type->timing.samples >= traced &&
		    timed_units(learner, type - profile->types.items) < ENOUGH_TIMED_UNITS)
			return type;
	return NULL;
}

static void pace_timing(struct learner *learner)
{
	tally_collect(&learner->tally, learner->exchange);
	uint64_t total = 0;
	for (size_t i = 0; i < learner->profile->types.count + learner->profile->loops.count; i++)
		total += timed_units(learner, i);
	bool had_load = total > learner->timed_units;
	learner->timed_units = total;
	if (!had_load || learner->has_seen_enough)
		return;
	const struct profile_type *lacking = find_undertimed(learner);
	learner->has_seen_enough = ++learner->slices >= FEWEST_TIMING_SLICES && !lacking;
	if (learner->has_seen_enough)
		PROGRESS(
			learner,
			"seen enough, with %s units timed; stop the program (Ctrl-C) to write the profile",
			COUNT(total));
	else if (lacking && learner->slices % (4 * PROGRESS_SLICES) == 0)
		PROGRESS(learner, "timing: %s units so far; more of %s would help", COUNT(total),
			 lacking->name);
}

static void warn_if_jit(struct learner *learner)
{
	if (learner->has_warned_of_jit || learner->traces.jit_span_count < FEWEST_JIT_SPANS)
		return;
	learner->has_warned_of_jit = true;
	notice_with_detail(
		"warning: the program compiles code at run time, and perfguard cannot guard, name or unwind that code",
		"Requests that differ only there share a type, and a loop that lies there may be missed. For stalls within it, use the language's own profiler.");
}

void learner_step(struct learner *learner)
{
	exchange_serve(learner->exchange, answer_agent, learner);
	collector_run(&learner->collector, false);
	warn_if_jit(learner);
	if (clock_now_ns() < learner->slice_end_ns)
		return;
	exchange_report_troubles(learner->exchange);
	if (learner->profile)
		pace_timing(learner);
	else
		pace_tracing(learner);
	learner->slice_end_ns = clock_now_ns() + SLICE_NS;
}

static struct error *explain_no_units(const struct learner *learner)
{
	if (!learner->exchange->joined_count)
		return error_hint(
			error_new("the agent never entered the program"),
			"Name a dynamically linked program, and no launcher that clears LD_PRELOAD.");
	if (learner->options.unit)
		return error_hint(
			error_new("saw no call of %s", learner->options.unit),
			"Give --unit a function that the load calls: by name, or as FILE!0xOFFSET. An inlined function has no entry to patch.");
	return error_hint(
		error_new("found no event loop, and so no units"),
		"Send the program some hundreds of ordinary requests while it learns, or name the function that handles one with --unit FUNCTION.");
}

static void warn_if_thin(const struct learner *learner, const struct profile_type *lacking)
{
	uint64_t untyped = 0;
	VEC_EACH(loop, &learner->profile->loops)
		untyped += loop->untyped_count;
	if (!learner->timed_units)
		notice_with_detail(
			"warning: saw little load, so the thresholds come from traced units, which run slower",
			"Learn again with at least 12 seconds of steady, ordinary requests.");
	else if (lacking)
		notice("warning: timed only %s units of %s; learn again with more such requests for a tighter threshold",
		       COUNT(lacking->timing.samples), lacking->name);
	if (untyped > learner->timed_units / 20)
		notice("warning: %s of %s units fit no type, since their kind came only after tracing; mix all kinds from the start, or raise --trace",
		       COUNT(untyped), COUNT(learner->timed_units));
}

struct error *learner_finish(struct learner *learner, struct profile **out)
{
	exchange_report_troubles(learner->exchange);
	if (learner->profile) {
		learner->has_seen_enough = true;
		pace_timing(learner);
	} else {
		uint64_t unit_count;
		collector_run(&learner->collector, true);
		warn_if_jit(learner);
		learner->profile = analyse(learner, &unit_count);
	}
	struct profile *profile = learner->profile;
	if (!profile)
		return explain_no_units(learner);
	const struct profile_type *lacking = find_undertimed(learner);
	for (size_t i = 0; i < profile->types.count; i++) {
		struct timing guarded =
			timing_of(learner->tally.fresh[i], learner->exchange->ticks_per_ns,
				  profile->floor_ns);
		profile->types.items[i].timing =
			timing_choose(guarded, profile->types.items[i].timing);
	}
	for (size_t i = 0; i < profile->loops.count; i++)
		profile->loops.items[i].untyped_count =
			timed_units(learner, profile->types.count + i);
	warn_if_thin(learner, lacking);
	*out = take(&learner->profile);
	return NULL;
}
