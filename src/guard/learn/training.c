#include "guard/learn/training.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/text.h"
#include "guard/learn/timing.h"

enum {
	FEWEST_TRACE_SLICES = 16,
	SETTLED_SLICES = 8, // Without news, before tracing ends.
	MOST_TRACE_SLICES = 120,
	NEWS_FUNCTIONS = 12,
	FEWEST_TIMING_SLICES = 12,
	ENOUGH_TIMED_UNITS = 100,
	PROGRESS_SLICES = 8,
};

#define PROGRESS(learner, ...) ((learner)->options.is_quiet ? (void)0 : notice(__VA_ARGS__))

static void try_to_end_tracing(struct training *training)
{
	struct learner *learner = training->learner;
	struct error *err =
		learner_begin_timing(learner, learner->options.trace_ns ? 0 : ENOUGH_TRACED_UNITS);
	training->next_attempt = err ? UINT32_MAX : training->slices * 3 / 2;
	error_print(err);
	if (learner->profile)
		training->slices = 0;
}

static void pace_tracing(struct training *training)
{
	struct learner *learner = training->learner;
	const struct traces *traces = &learner->traces;
	if (!learner_had_load(learner, true))
		return;
	training->slices++;
	if (traces->functions_seen >= training->functions_before + NEWS_FUNCTIONS)
		training->last_news = training->slices;
	training->functions_before = traces->functions_seen;

	bool has_settled = training->slices >= FEWEST_TRACE_SLICES &&
			   training->slices >= training->last_news + SETTLED_SLICES;
	bool is_due = learner->options.trace_ns
			      ? training->slices * SLICE_NS >= learner->options.trace_ns
			      : has_settled || training->slices >= MOST_TRACE_SLICES;
	if ((is_due || collector_is_full(&learner->collector)) &&
	    training->slices >= training->next_attempt)
		try_to_end_tracing(training);
	else if (training->slices % PROGRESS_SLICES == 0)
		PROGRESS(learner, "tracing: %s of load so far, in %s functions",
			 DURATION((double)training->slices * SLICE_NS),
			 COUNT(traces->functions_seen));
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
		    learner_timed_units(learner, type - profile->types.items) < ENOUGH_TIMED_UNITS)
			return type;
	return NULL;
}

static void pace_timing(struct training *training)
{
	struct learner *learner = training->learner;
	histograms_collect(&learner->histograms, learner->shmem);
	uint64_t total = 0;
	for (size_t i = 0; i < profile_class_count(learner->profile); i++)
		total += learner_timed_units(learner, i);
	bool had_load = total > training->timed_units;
	training->timed_units = total;
	if (!had_load || training->has_seen_enough)
		return;
	const struct profile_type *lacking = find_undertimed(learner);
	training->has_seen_enough = ++training->slices >= FEWEST_TIMING_SLICES && !lacking;
	if (training->has_seen_enough)
		PROGRESS(
			learner,
			"seen enough, with %s units timed; stop the program (Ctrl-C) to write the profile",
			COUNT(total));
	else if (lacking && training->slices % (4 * PROGRESS_SLICES) == 0)
		PROGRESS(learner, "timing: %s units so far; more of %s would help", COUNT(total),
			 lacking->name);
}

void training_step(struct training *training)
{
	struct learner *learner = training->learner;
	learner_listen(learner);
	if (clock_now_ns() < training->slice_end_ns)
		return;
	shmem_report_troubles(learner->shmem);
	unguarded_search_step(&training->search, learner->shmem, clock_now_ns());
	if (learner->profile)
		pace_timing(training);
	else
		pace_tracing(training);
	training->slice_end_ns = clock_now_ns() + SLICE_NS;
}

static bool is_traced_name(struct catalog *catalog, const char *name)
{
	for (uint32_t i = 0; i < catalog->modules.count; i++)
		if (catalog_lookup(catalog, i, name) != NO_FUNCTION)
			return true;
	return false;
}

static struct error *explain_no_units(struct learner *learner)
{
	if (!learner->shmem->joined_count)
		return error_hint(
			error_new("the agent never entered the program"),
			"Name a dynamically linked program, and no launcher that clears LD_PRELOAD.");
	const char *unit = learner->options.unit;
	if (unit && !is_traced_name(&learner->catalog, unit))
		return error_hint(
			error_new("saw no call of %s: no function that can be traced has that name",
				  unit),
			"In a stripped file, give --unit a function's start as FILE!0xOFFSET. An inlined function has no entry to patch.");
	if (unit)
		return error_hint(error_new("saw no call of %s", unit),
				  "Give --unit a function that the load calls.");
	return error_hint(
		error_new("%sfound no event loop, and so no units",
			  learner->traces.request_count ? "" : "no request came; "),
		"Send the program some hundreds of ordinary requests while it learns, or name the function that handles one with --unit FUNCTION.");
}

static void warn_if_thin(const struct training *training, const struct profile *profile,
			 const struct profile_type *lacking)
{
	uint64_t untyped = 0;
	VEC_EACH(loop, &profile->loops)
		untyped += loop->untyped_count;
	if (!training->timed_units)
		notice_with_detail(
			"warning: saw little load, so the thresholds come from traced units, which run slower",
			"Learn again with at least 12 seconds of steady, ordinary requests.");
	else if (lacking)
		notice("warning: timed only %s units of %s; "
		       "learn again with more such requests for a tighter threshold",
		       COUNT(lacking->timing.samples), lacking->name);
	if (untyped > training->timed_units / 20)
		notice("warning: %s of %s units fit no type; if their kind came only after "
		       "tracing, mix all kinds from the start, or raise --trace",
		       COUNT(untyped), COUNT(training->timed_units));
}

struct error *training_finish(struct training *training, struct profile **out)
{
	struct learner *learner = training->learner;
	shmem_report_troubles(learner->shmem);
	if (learner->profile) {
		training->has_seen_enough = true;
		pace_timing(training);
	} else {
		uint64_t unit_count;
		collector_run(&learner->collector, true);
		learner->profile = learner_analyse(learner, &unit_count);
	}
	struct profile *profile = learner->profile;
	if (!profile)
		return explain_no_units(learner);
	const struct profile_type *lacking = find_undertimed(learner);
	for (size_t i = 0; i < profile->types.count; i++) {
		struct timing guarded = timing_of(learner->histograms.counts[i],
						  learner->shmem->ticks_per_ns, profile->floor_ns);
		profile->types.items[i].timing =
			timing_choose(guarded, profile->types.items[i].timing);
	}
	*out = learner_take_profile(learner);
	warn_if_thin(training, *out, lacking);
	return NULL;
}
