#include "guard/learn/live.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "base/text.h"
#include "guard/learn/recurrence.h"
#include "guard/link/ticks.h"

// With the time that the analysis takes, the patches are out within three seconds of load.
#define TRACE_NS (9 * SLICE_NS)
#define STEP_NS (5 * NS_PER_MS)
#define IDLE_STEP_NS (50 * NS_PER_MS)
// A program that computes and serves nobody is left in peace after this much CPU time. One that
// can listen for clients is taken to be starting up.
#define BATCH_NS (5 * NS_PER_S / 2)
#define START_UP_NS (60 * NS_PER_S)
#define LEASE_NS (30 * NS_PER_S)
enum {
	MOST_SPARSE_SLICES = 480,
	// A few workers see only their share of the load, so they are given longer to meet the
	// rarer kinds.
	ENOUGH_SAMPLED_UNITS = 10 * ENOUGH_TRACED_UNITS,
	MOST_SAMPLED_SLICES = 20,
	FEWEST_TIMING_SLICES = 24,
	MOST_TIMING_SLICES = 32,
};

struct live {
	struct learner *learner;
	int64_t stepped_ns, slice_start_ns;
	// Time under load, by whole slices and by steps. Sparse traffic is far less of the second.
	int64_t coarse_ns, fine_ns, next_attempt_ns;
	int64_t cpu_ns, unserved_cpu_ns;
	uint64_t step_signs; // The requests and wakes that had been seen at the last step.
	uint32_t timed_slices;
	bool had_load;
	struct recurrence recurrences[MAX_CLASSES];
};

static void renew_lease(const struct shmem *shmem)
{
	shmem->board->trace_lease_ticks =
		ticks_now(shmem->board) + (uint64_t)(LEASE_NS * shmem->ticks_per_ns);
}

struct live *live_new(struct learner *learner)
{
	renew_lease(learner->shmem);
	struct live *live = xcalloc(1, sizeof(*live));
	live->learner = learner;
	live->next_attempt_ns = TRACE_NS;
	live->stepped_ns = live->slice_start_ns = clock_now_ns();
	return live;
}

void live_free(struct live *live)
{
	free(live);
}

static enum live_outcome give_up(struct live *live, const char *reason, const char *advice)
{
	live->learner->shmem->board->phase = PHASE_OFF;
	AUTO_FREE char *message = xasprintf("%s, so the program goes unguarded", reason);
	notice_with_detail(message, advice);
	return LIVE_GAVE_UP;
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

static enum live_outcome pass_idle_slice(struct live *live, int64_t cpu_ns)
{
	struct learner *learner = live->learner;
	// An hour of timers would crowd out the requests.
	if (live->had_load)
		traces_keep(&learner->traces);
	else
		traces_drop_unkept(&learner->traces);
	live->had_load = false;
	if (cpu_ns > SLICE_NS / 25) {
		live->unserved_cpu_ns += cpu_ns;
		live->coarse_ns += live->coarse_ns ? cpu_ns : 0; // A long request is traced too.
	}
	bool is_server = can_listen(learner) || learner->traces.request_count;
	if (live->unserved_cpu_ns < (is_server ? START_UP_NS : BATCH_NS))
		return LIVE_LEARNING;
	return give_up(
		live, "the program computes, but takes no request",
		"If it is still starting, use 'perfguard attach' once it serves. Otherwise name its unit with 'perfguard learn --unit FUNCTION'.");
}

static enum live_outcome end_tracing(struct live *live)
{
	bool is_last =
		live->fine_ns >= TRACE_NS || live->coarse_ns >= MOST_SPARSE_SLICES * SLICE_NS;
	if (!is_last && live->coarse_ns < live->next_attempt_ns)
		return LIVE_LEARNING;
	live->next_attempt_ns = live->coarse_ns * 5 / 4;
	bool wants_more =
		live->learner->sees_sample && live->coarse_ns < MOST_SAMPLED_SLICES * SLICE_NS;
	uint64_t enough = wants_more ? ENOUGH_SAMPLED_UNITS : ENOUGH_TRACED_UNITS;
	struct error *err = learner_begin_timing(live->learner, is_last ? 0 : enough);
	if (err) {
		give_up(live, err->message, err->hint);
		error_free(err);
		return LIVE_GAVE_UP;
	}
	if (live->learner->profile || !is_last)
		return LIVE_LEARNING;
	return give_up(
		live, "found no event loop, and so no units",
		"Name the function that handles one request with 'perfguard learn --unit FUNCTION', and guard with that profile.");
}

static enum live_outcome pass_traced_slice(struct live *live, int64_t slice_ns)
{
	struct learner *learner = live->learner;
	struct shmem *shmem = learner->shmem;
	if (ticks_now(shmem->board) > shmem->board->trace_lease_ticks)
		return give_up(live, "perfguard was held up while it traced",
			       "Use 'perfguard attach' to start again.");
	renew_lease(shmem);

	int64_t cpu_ns = program_cpu_ns(shmem), new_cpu_ns = cpu_ns - live->cpu_ns;
	live->cpu_ns = cpu_ns;
	// A process that is first seen brings all of its past with it.
	if (!learner_had_load(learner, !can_listen(learner)))
		return pass_idle_slice(live, MIN(new_cpu_ns, slice_ns));
	if (!live->coarse_ns && !learner->options.is_quiet)
		notice("tracing: the load has begun");
	live->coarse_ns += slice_ns;
	live->had_load = true;
	traces_keep(&learner->traces);
	return end_tracing(live);
}

static enum live_outcome pass_timed_slice(struct live *live)
{
	struct learner *learner = live->learner;
	struct profile *profile = learner->profile;
	histograms_collect(&learner->histograms, learner->shmem);
	bool had_load = false, knows_all = true;
	for (size_t i = 0; i < profile_class_count(profile); i++) {
		had_load |= recurrence_note(&live->recurrences[i], learner->histograms.counts[i]);
		knows_all &=
			i >= profile->types.count || recurrence_is_known(&live->recurrences[i]);
	}
	live->timed_slices += had_load;
	bool is_stranded = learner->shmem->slots.header->troubles[TROUBLE_READ_ONLY];
	if (!is_stranded &&
	    live->timed_slices < (knows_all ? FEWEST_TIMING_SLICES : MOST_TIMING_SLICES))
		return LIVE_LEARNING;
	recurrence_set_timings(profile, live->recurrences, learner->shmem->ticks_per_ns);
	return is_stranded ? LIVE_STRANDED : LIVE_LEARNED;
}

enum live_outcome live_step(struct live *live, int64_t *wake_ns)
{
	struct learner *learner = live->learner;
	learner_listen(learner);
	int64_t now_ns = clock_now_ns(), slice_ns = now_ns - live->slice_start_ns;
	uint64_t signs = learner->traces.request_count + learner->traces.wake_count;
	bool is_stirring = !learner->profile && signs != live->step_signs;
	if (is_stirring && live->had_load)
		live->fine_ns += MIN(now_ns - live->stepped_ns, 4 * STEP_NS);
	live->step_signs = signs;
	live->stepped_ns = now_ns;
	bool is_tracing_load = is_stirring || (live->had_load && !learner->profile);
	*wake_ns = now_ns + (is_tracing_load ? STEP_NS : IDLE_STEP_NS);
	if (slice_ns < SLICE_NS)
		return LIVE_LEARNING;
	live->slice_start_ns = now_ns;
	return learner->profile ? pass_timed_slice(live)
				: pass_traced_slice(live, MIN(slice_ns, 2 * SLICE_NS));
}
