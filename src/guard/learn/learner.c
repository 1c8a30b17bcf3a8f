#include "guard/learn/learner.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "base/text.h"
#include "guard/learn/analysis.h"
#include "guard/learn/collector.h"
#include "guard/learn/kinds.h"
#include "guard/learn/recurrence.h"
#include "guard/learn/timing.h"
#include "guard/learn/trace_file.h"
#include "guard/learn/trace_plans.h"
#include "guard/learn/unit_kinds.h"
#include "guard/learn/verbs.h"
#include "guard/link/guards.h"
#include "guard/link/ticks.h"

// A program that computes and serves nobody is left in peace after this much CPU time. One that
// can listen for clients is taken to be starting up.
#define BATCH_NS (5 * NS_PER_S / 2)
#define START_UP_NS (60 * NS_PER_S)
#define IDLE_CPU_NS (SLICE_NS / 25) // In a slice.
#define LEASE_NS (30 * NS_PER_S)
#define TRACING_PROGRESS_NS (2 * NS_PER_S)
enum { TIMING_PROGRESS_SLICES = 32, FEWEST_JIT_SPANS = 3 };

#define PROGRESS(learner, ...) ((learner)->options.is_quiet ? (void)0 : notice(__VA_ARGS__))

struct learner {
	struct learn_options options;
	struct shmem *shmem;
	const struct listener *listener;
	enum learner_state state;
	struct pacing pacing;
	int64_t slice_start_ns;

	struct catalog catalog;
	struct traces traces;
	struct collector collector;
	int64_t cpu_ns, unserved_cpu_ns; // The program's: all, and what it used with no load.
	bool has_warned_of_jit;

	struct profile *profile; // From the end of tracing.
	struct histograms histograms;
	struct recurrence recurrences[MAX_CLASSES];
	uint32_t requests_read;
	struct kinds kinds;
	struct unit_kinds unit_kinds;
	verb_tallies verbs;
};

static bool is_tracing(const struct learner *learner)
{
	return learner->state == LEARNER_WAITING || learner->state == LEARNER_TRACING;
}

static bool is_attended(const struct learner *learner)
{
	return learner->pacing.settings.is_attended;
}

// Should we die, nobody else would take the tracing out of a service. So agents do, as this lapses.
static void renew_lease(const struct shmem *shmem)
{
	shmem->board->trace_lease_ticks =
		ticks_now(shmem->board) + (uint64_t)(LEASE_NS * shmem->ticks_per_ns);
}

struct learner *learner_new(struct shmem *shmem, const struct listener *listener,
			    const struct learn_options *options)
{
	struct learner *learner = xcalloc(1, sizeof(*learner));
	learner->options = *options;
	learner->shmem = shmem;
	learner->listener = listener;
	learner->slice_start_ns = clock_now_ns();
	learner->pacing = pacing_new(options->source, options->trace_ns, learner->slice_start_ns);
	learner->catalog.traces_runtimes = options->unit;
	traces_init(&learner->traces, &learner->catalog);
	learner->collector = (struct collector){ .shmem = shmem, .traces = &learner->traces };
	shmem->board->trace_window = RING_RECORDS;
	if (!is_attended(learner))
		renew_lease(shmem);
	return learner;
}

void learner_free(struct learner *learner)
{
	collector_stop(&learner->collector);
	traces_free(&learner->traces);
	catalog_free(&learner->catalog);
	profile_free(learner->profile);
	kinds_free(&learner->kinds);
	unit_kinds_free(&learner->unit_kinds);
	verbs_free(&learner->verbs);
	free(learner);
}

void learner_add_module(struct learner *learner, struct image *image)
{
	if (is_tracing(learner))
		trace_plans_add(&learner->catalog, learner->shmem, image);
	else
		image_free(image);
}

void learner_note_workers(struct learner *learner, bool are_all_traced)
{
	learner->pacing.sees_few_workers = !are_all_traced;
}

static void warn_if_jit(struct learner *learner)
{
	// After an attach, the code of a library that loads late is just as unknown.
	if (learner->has_warned_of_jit || learner->shmem->attached ||
	    learner->catalog.runs_scripts || learner->traces.jit_span_count < FEWEST_JIT_SPANS)
		return;
	learner->has_warned_of_jit = true;
	notice_with_detail(
		"warning: the program compiles code at run time, and perfguard cannot guard that code",
		"A loop that lies there may be missed. Its frames have names only if it writes /tmp/perf-PID.map, which many such programs have an option for.");
}

// NULL if the traces so far show no unit. The profile's times are those of the traced units.
static struct profile *analyse(struct learner *learner, uint64_t *unit_count)
{
	warn_if_jit(learner);
	struct analysis_options options = { learner->options.unit, learner->options.floor_ns,
					    learner->shmem->ticks_per_ns };
	return analysis_run(&learner->traces, &options, unit_count);
}

static void give_up(struct learner *learner, const char *reason, const char *advice)
{
	learner->state = LEARNER_GAVE_UP;
	AUTO_FREE char *message = xasprintf("%s, so the program goes unguarded", reason);
	notice_with_detail(message, advice);
}

// Does nothing if the traces hold too few units.
static struct error *begin_timing(struct learner *learner, uint64_t fewest_units)
{
	uint64_t unit_count;
	AUTO(profile_free) struct profile *profile = analyse(learner, &unit_count);
	if (!profile || unit_count < fewest_units)
		return NULL;
	profile->seeks_request_kinds = kinds_may_exist(profile, learner->shmem);
	struct error *err = guards_post(learner->shmem, profile, NULL, false);
	if (err)
		return error_wrap(err, "cannot time the types with guards alone");
	collector_stop(&learner->collector);
	if (!learner->options.keeps_traces)
		traces_free(&learner->traces);
	if (profile->loops.items->rule.follows_requests)
		PROGRESS(learner, "found an interpreter's loop; now timing each kind of request");
	else
		PROGRESS(learner,
			 "found %zu loop%s and %zu type%s in %s units; "
			 "now timing them, with the tracing taken out",
			 profile->loops.count, text_plural(profile->loops.count),
			 profile->types.count, text_plural(profile->types.count),
			 COUNT(unit_count));
	learner->profile = take(&profile);
	learner->state = LEARNER_TIMING;
	return NULL;
}

static void try_to_end_tracing(struct learner *learner, uint64_t fewest_units)
{
	struct error *err = begin_timing(learner, fewest_units);
	if (err && is_attended(learner)) {
		// The traced times will still make a profile, once the user ends the load.
		learner->pacing.next_attempt_ns = INT64_MAX;
		error_print(take(&err));
	} else if (err) {
		give_up(learner, err->message, err->hint);
	} else if (is_tracing(learner) && pacing_is_out_of_time(&learner->pacing)) {
		give_up(learner, "found no event loop, and so no units",
			"Name the function that handles one request with 'perfguard learn --unit FUNCTION', and guard with that profile.");
	}
	error_free(err);
}

static bool can_listen(const struct learner *learner)
{
	VEC_EACH(module, &learner->catalog.modules)
		if (image_interpreter(module->image) && image_imports(module->image, "listen"))
			return true;
	return false;
}

static int64_t program_cpu_ns(const struct shmem *shmem)
{
	AUTO_VEC u32_vec processes = { 0 };
	for (uint32_t i = 0, used = shmem_slots_used(shmem); i < used; i++)
		if (shmem->slots.slots[i].state == SLOT_LIVE)
			vec_push(&processes, shmem->slots.slots[i].pid);
	u32_vec_make_set(&processes);
	int64_t total_ns = 0;
	VEC_EACH(pid, &processes) {
		int64_t used_ns = proc_cpu_ns((pid_t)*pid);
		total_ns += MAX(used_ns, 0);
	}
	return total_ns;
}

// With nobody to end it, the wait for load must not fill the traces or slow a batch job for ever.
static void limit_waiting(struct learner *learner, bool followed_load, int64_t slice_ns)
{
	// A process that is first seen brings all of its past with it.
	int64_t total_ns = program_cpu_ns(learner->shmem);
	int64_t cpu_ns = MIN(total_ns - learner->cpu_ns, slice_ns);
	learner->cpu_ns = total_ns;
	// An hour of timers would crowd out the requests.
	if (learner->pacing.had_load || followed_load)
		traces_keep(&learner->traces);
	else
		traces_drop_unkept(&learner->traces);
	if (learner->pacing.had_load || cpu_ns <= IDLE_CPU_NS)
		return;
	if (learner->state == LEARNER_TRACING) // It may be one long request.
		learner->pacing.loaded_ns += cpu_ns;
	learner->unserved_cpu_ns += cpu_ns;
	bool is_server = can_listen(learner) || learner->traces.request_count;
	if (learner->unserved_cpu_ns >= (is_server ? START_UP_NS : BATCH_NS))
		give_up(learner, "the program computes, but takes no request",
			"If it is still starting, use 'perfguard attach' once it serves. Otherwise name its unit with 'perfguard learn --unit FUNCTION'.");
}

static void end_traced_slice(struct learner *learner, int64_t slice_ns)
{
	struct pacing *pacing = &learner->pacing;
	const struct board *board = learner->shmem->board;
	if (board->trace_lease_ticks && ticks_now(board) > board->trace_lease_ticks) {
		give_up(learner, "perfguard was held up while it traced",
			"Use 'perfguard attach' to start again.");
		return;
	}
	bool followed_load = pacing->had_load;
	bool had_load = pacing_end_traced_slice(pacing, &learner->traces, slice_ns,
						is_attended(learner) || !can_listen(learner));
	if (!is_attended(learner)) {
		renew_lease(learner->shmem);
		limit_waiting(learner, followed_load, slice_ns);
	}
	if (!had_load)
		return;
	if (learner->state == LEARNER_WAITING)
		PROGRESS(learner, "tracing: the load has begun");
	learner->state = LEARNER_TRACING;
	uint64_t fewest_units;
	if (pacing_take_attempt(pacing, collector_is_full(&learner->collector), &fewest_units))
		try_to_end_tracing(learner, fewest_units);
	else if (is_attended(learner) && pacing->loaded_ns % TRACING_PROGRESS_NS < slice_ns)
		PROGRESS(learner, "tracing: %s of load so far, in %s functions",
			 DURATION((double)pacing->loaded_ns),
			 COUNT(learner->traces.functions.count));
}

static uint64_t count_timed_units(const struct learner *learner, const struct profile *profile)
{
	uint64_t total = 0;
	for (size_t i = 0; i < profile_class_count(profile); i++)
		total += histogram_total(learner->histograms.counts[i]);
	return total;
}

static const struct profile_type *find_undertimed(const struct learner *learner)
{
	return is_attended(learner)
		       ? timing_find_undertimed(learner->profile, &learner->histograms)
		       : recurrence_find_undertimed(learner->profile, learner->recurrences);
}

static void end_timed_slice(struct learner *learner)
{
	histograms_collect(&learner->histograms, learner->shmem);
	bool had_load = false;
	for (size_t i = 0; i < profile_class_count(learner->profile); i++)
		had_load |=
			recurrence_note(&learner->recurrences[i], learner->histograms.counts[i]);
	if (!is_attended(learner) && learner->shmem->slots.header->troubles[TROUBLE_READ_ONLY])
		learner->state = LEARNER_STRANDED;
	if (!had_load || learner->state != LEARNER_TIMING)
		return;
	const struct profile_type *lacking = find_undertimed(learner);
	if (pacing_end_timed_slice(&learner->pacing, !lacking))
		learner->state = LEARNER_DONE;
	if (!is_attended(learner))
		return;
	uint64_t total = count_timed_units(learner, learner->profile);
	if (learner->state == LEARNER_DONE)
		PROGRESS(
			learner,
			"seen enough, with %s units timed; stop the program (Ctrl-C) to write the profile",
			COUNT(total));
	else if (lacking && learner->pacing.timed_slices % TIMING_PROGRESS_SLICES == 0)
		PROGRESS(learner, "timing: %s units so far; more of %s would help", COUNT(total),
			 lacking->name);
}

static bool has_unit_kinds(const struct learner *learner)
{
	return learner->profile && learner->profile->loops.items->rule.follows_requests;
}

static void collect_requests(struct learner *learner)
{
	struct timed_request timed;
	int tries = LATE_REPLY_RING;
	while (kept_next_reply(learner->shmem, &learner->requests_read, &tries, &timed)) {
		if (!timed.class)
			kinds_add(&learner->kinds, timed.kind, timed.elapsed_ns);
		else if (has_unit_kinds(learner))
			unit_kinds_add(&learner->unit_kinds, timed.kind,
				       (uint32_t)(learner->slice_start_ns / SLICE_NS),
				       timed.elapsed_ns, timed.weight);
		else if (timed.request.verb)
			verbs_add(&learner->verbs, timed.class - 1, timed.request.verb);
		timed_request_free(&timed);
	}
}

enum learner_state learner_step(struct learner *learner, int64_t *wake_ns)
{
	if (learner->listener)
		trace_plans_answer(is_tracing(learner) ? &learner->catalog : NULL,
				   learner->listener);
	collector_run(&learner->collector, false);
	collect_requests(learner);
	warn_if_jit(learner);
	struct pacing *pacing = &learner->pacing;
	int64_t now_ns = clock_now_ns(), slice_ns = now_ns - learner->slice_start_ns;
	*wake_ns = now_ns + (is_tracing(learner) ? pacing_step(pacing, &learner->traces, now_ns)
						 : pacing->settings.idle_step_ns);
	if (slice_ns < SLICE_NS)
		return learner->state;
	learner->slice_start_ns = now_ns;
	if (is_tracing(learner)) // Little of a slice in which we were held up was traced.
		end_traced_slice(learner, MIN(slice_ns, 2 * SLICE_NS));
	else if (learner->state != LEARNER_GAVE_UP)
		end_timed_slice(learner);
	return learner->state;
}

static void warn_if_thin(const struct learner *learner, const struct profile *profile,
			 const struct profile_type *lacking)
{
	uint64_t timed = count_timed_units(learner, profile), untyped = 0;
	VEC_EACH(loop, &profile->loops)
		untyped += loop->untyped_count;
	if (!timed)
		notice_with_detail(
			"warning: saw little load, so the thresholds come from traced units, which run slower",
			"Learn again with at least 12 seconds of steady, ordinary requests.");
	else if (lacking)
		notice("warning: timed only %s units of %s; "
		       "learn again with more such requests for a tighter threshold",
		       COUNT(lacking->timing.samples), lacking->name);
	if (untyped > timed / 20 && !profile->loops.items->rule.follows_requests)
		notice("warning: %s of %s units fit no type; if their kind came only after "
		       "tracing, mix all kinds from the start, or raise --trace",
		       COUNT(untyped), COUNT(timed));
}

struct error *learner_finish(struct learner *learner, struct profile **out)
{
	struct histograms *histograms = &learner->histograms;
	if (is_tracing(learner)) {
		uint64_t unit_count;
		collector_run(&learner->collector, true);
		learner->profile = analyse(learner, &unit_count);
	} else {
		histograms_collect(histograms, learner->shmem);
	}
	if (!learner->profile && !learner->shmem->joined_count)
		return error_hint(
			error_new("the agent never entered the program"),
			"Name a dynamically linked program, and no launcher that clears LD_PRELOAD.");
	if (!learner->profile)
		return analysis_explain_failure(&learner->traces, learner->options.unit);
	analysis_warn_of_limits(learner->profile);
	const struct profile_type *lacking = find_undertimed(learner);
	struct profile *profile = *out = take(&learner->profile);
	// Both end in timing_of, but must differ in which units they give it. A slow request that
	// came only a few times is normal if the user sent it, and on live traffic is a stall.
	if (is_attended(learner))
		timing_set_timings(profile, histograms, learner->shmem->ticks_per_ns);
	else
		recurrence_set_timings(profile, learner->recurrences, learner->shmem->ticks_per_ns);
	profile->request_kinds = kinds_conclude(&learner->kinds, profile->floor_ns);
	profile->unit_kinds =
		unit_kinds_conclude(&learner->unit_kinds, profile_untyped_threshold_ns(profile, 0),
				    is_attended(learner));
	profile->seeks_request_kinds = false;
	verbs_name_types(&learner->verbs, profile);
	timing_set_latencies(profile, histograms, learner->shmem);
	if (is_attended(learner))
		warn_if_thin(learner, profile, lacking);
	return NULL;
}

struct error *learner_save_trace(const struct learner *learner, const char *launcher,
				 const char *path)
{
	return trace_file_save(&learner->traces, learner->shmem->ticks_per_ns, launcher, path);
}

struct error *learner_replay(const char *path, const struct learn_options *options,
			     struct profile **out)
{
	CLEANUP(catalog_free) struct catalog catalog = { 0 };
	CLEANUP(traces_free) struct traces traces;
	traces_init(&traces, &catalog);
	struct analysis_options analysis = { options->unit, options->floor_ns };
	AUTO_FREE char *launcher = NULL;
	struct error *err = trace_file_load(path, &traces, &analysis.ticks_per_ns, &launcher);
	if (err)
		return err;
	uint64_t unit_count;
	struct profile *profile = analysis_run(&traces, &analysis, &unit_count);
	if (!profile)
		return analysis_explain_failure(&traces, options->unit);
	analysis_warn_of_limits(profile);
	profile->launcher = take(&launcher);
	VEC_EACH(type, &profile->types)
		type->timing.basis = BASIS_TRACED;
	*out = profile;
	return NULL;
}
