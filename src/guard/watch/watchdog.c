#include "guard/watch/watchdog.h"

#include "base/clock.h"
#include "guard/link/histograms.h"
#include "guard/link/ticks.h"
#include "guard/watch/late.h"

#include <errno.h>
#include <signal.h>

#define LONGEST_TICK_NS (100 * NS_PER_MS)
#define LONGEST_DOZE_NS (30 * NS_PER_MS) // A longer one would save next to nothing.
#define BASELINE_AGE_NS (200 * NS_PER_MS)
#define SWEEP_NS NS_PER_S	   // How often we ask the kernel which threads are left.
#define STORM_NS (100 * NS_PER_MS) // After a look was put off.
#define MIXED_NS (2 * NS_PER_S)	   // After we saw a unit that is rightly slow.
#define OURS_NS (3 * NS_PER_S)
#define FLUSH_NS (10 * NS_PER_S)
#define BUSY_UNITS_PER_S 2000.0
#define ALERT_SHARE 0.6 // Of a threshold: how often we look on the alert, and how early.

enum { MOST_OPEN_SCHEDULES = 8, REPLIES_PER_ROUND = 8 };

// Follows a thread's units, or its backlogs.
struct tracker {
	struct pending_incident *pending; // Or NULL.
	uint64_t closed_start; // The last to be dealt with, which the slot may still show.
};

// Our own record of a slot's thread.
struct watched {
	pid_t pid, tid; // 0 until the slot has been seen live.
	uint32_t overruns_read;
	uint32_t units_at_baseline;
	bool is_exiting;
	int64_t ours_until_ns; // It was lately seen to have our slots.
	int schedule_fd;       // 0 if it is not open.
	struct tracker unit, backlog;
	struct baseline baselines[2]; // The latest first.
};

struct past_overrun {
	pid_t pid;
	int64_t start_ns, end_ns;
};

struct watchdog {
	struct pending_context context;
	struct shmem *shmem;
	const struct rules *rules;
	struct watched *watched;
	struct histograms histograms;
	uint64_t lowest_ticks;
	int64_t end_request_ns, next_sweep_ns, next_flush_ns;
	uint32_t next_baseline, next_late_wake, next_overrun, replies_read;
	struct past_overrun overruns[32];
	bool is_busy, is_alert;
	uint32_t units_measured;
	int64_t measured_ns, mixed_until_ns;
	// Both clocks, as last read: at the start of this run, or at an overrun within it.
	int64_t now_ns;
	uint64_t now_ticks;
};

struct watchdog *watchdog_new(struct shmem *shmem, const struct profile *profile,
			      struct recorder *recorder, enum perf_access perf, bool names_peers,
			      int alarms)
{
	struct watchdog *watchdog = xcalloc(1, sizeof(*watchdog));
	struct pending_context *context = &watchdog->context;
	inspector_init(&context->inspector, shmem, profile, perf);
	watchdog->shmem = shmem;
	context->recorder = recorder;
	context->inspector.names_peers = names_peers;
	context->inspector.wakers.alarms = alarms;
	watchdog->replies_read = shmem->slots.header->late_count;
	context->budget = budget_new(clock_ns(CLOCK_PROCESS_CPUTIME_ID));
	watchdog->rules = &shmem->board->rules;
	watchdog->watched = xcalloc(shmem->board->slot_count, sizeof(*watchdog->watched));
	watchdog->lowest_ticks = rules_lowest_threshold(watchdog->rules);
	watchdog->next_flush_ns = clock_now_ns() + NS_PER_S;
	return watchdog;
}

static void close_schedule(struct watched *watched)
{
	if (watched->schedule_fd)
		close(watched->schedule_fd);
	watched->schedule_fd = 0;
}

void watchdog_free(struct watchdog *watchdog)
{
	inspector_free(&watchdog->context.inspector);
	map_free(&watchdog->context.warm_up.counts);
	for (size_t i = 0; i < MOST_OPEN_SCHEDULES; i++)
		close_schedule(&watchdog->watched[i]);
	free(watchdog->watched);
	free(watchdog);
}

static void read_clocks(struct watchdog *watchdog)
{
	watchdog->now_ns = clock_now_ns();
	watchdog->now_ticks = ticks_now(watchdog->shmem->board);
}

// Capped, since the ticks may come from a slot.
static int64_t to_ns(const struct watchdog *watchdog, uint64_t ticks)
{
	return (int64_t)MIN((double)ticks / watchdog->shmem->ticks_per_ns, 1e17);
}

// Whether the slot's figures could be those of a real unit.
static bool is_plausible(const struct watchdog *watchdog, uint64_t start_ticks, uint32_t loop)
{
	return loop < watchdog->rules->loop_count && start_ticks >= watchdog->shmem->opened_ticks &&
	       start_ticks <= watchdog->now_ticks;
}

static struct pending_incident *open_pending(struct watchdog *watchdog, uint32_t index,
					     uint64_t start_ticks, uint32_t loop, bool is_backlog)
{
	const struct watched *watched = &watchdog->watched[index];
	struct unit unit = {
		.pid = watched->pid,
		.tid = watched->tid,
		.slot = &watchdog->shmem->slots.slots[index],
		.stats = slots_stats(&watchdog->shmem->slots, index),
		.start_ticks = start_ticks,
		.start_ns = watchdog->now_ns - to_ns(watchdog, watchdog->now_ticks - start_ticks),
		.loop = loop,
		.is_backlog = is_backlog,
	};
	bool is_latest_too_late = watched->baselines[0].at_ns > unit.start_ns;
	return pending_new(&watchdog->context, &unit,
			   &watched->baselines[is_latest_too_late ? 1 : 0]);
}

// Checking takes as long as a first look, and a rightly slow kind comes again and again.
static bool has_kinds(struct watchdog *watchdog, struct watched *watched)
{
	if (!rules_follow_requests(watchdog->rules))
		return false;
	if (watchdog->now_ns >= watched->ours_until_ns &&
	    kept_may_read(watchdog->shmem, watched->pid, watched->tid))
		watched->ours_until_ns = watchdog->now_ns + OURS_NS;
	return watchdog->now_ns < watched->ours_until_ns;
}

static bool is_open(const struct tracker *tracker, uint64_t start_ticks)
{
	return tracker->pending && tracker->pending->inspection.unit.start_ticks == start_ticks;
}

static void handle_overrun(struct watchdog *watchdog, uint32_t index, const struct overrun *overrun)
{
	struct watched *watched = &watchdog->watched[index];
	struct tracker *tracker = overrun->is_backlog ? &watched->backlog : &watched->unit;
	uint64_t start_ticks = overrun->start_ticks, ticks = overrun->end_ticks - start_ticks;
	if (!is_plausible(watchdog, start_ticks, overrun->loop) ||
	    ticks > ticks_now(watchdog->shmem->board) - start_ticks ||
	    start_ticks == tracker->closed_start ||
	    (overrun->is_backlog && !watchdog->rules->backlog_limit_ticks[overrun->loop]) ||
	    (watched->is_exiting && !is_open(tracker, start_ticks)))
		return;
	struct pending_incident *pending =
		is_open(tracker, start_ticks) ? take(&tracker->pending) : NULL;
	if (!pending)
		pending = open_pending(watchdog, index, start_ticks, overrun->loop,
				       overrun->is_backlog);
	pending->votes = overrun->votes;
	if (!overrun->is_backlog && has_kinds(watchdog, watched))
		pending->kind = kind_of_ended(&pending->inspection, pending->kind, overrun);
	tracker->closed_start = start_ticks;
	int64_t start_ns = pending->inspection.unit.start_ns, elapsed_ns = to_ns(watchdog, ticks);
	if (!pending_is_usual(pending, elapsed_ns))
		watchdog->overruns[watchdog->next_overrun++ % LENGTH(watchdog->overruns)] =
			(struct past_overrun){ watched->pid, start_ns, start_ns + elapsed_ns };
	pending_confirm(pending, elapsed_ns, true);
}

// The agent checks each unit at its end, so a late watchdog still hears of its latest overruns.
static void read_overruns(struct watchdog *watchdog, uint32_t index)
{
	struct watched *watched = &watchdog->watched[index];
	const volatile struct slot_stats *stats = slots_stats(&watchdog->shmem->slots, index);
	uint32_t count = watchdog->shmem->slots.slots[index].overrun_count;
	if (count - watched->overruns_read > OVERRUN_RING) {
		// The count is not trusted, so it can add only so many at a time.
		watchdog->context.unstored +=
			(uint16_t)(count - watched->overruns_read - OVERRUN_RING);
		watched->overruns_read = count - OVERRUN_RING;
	}
	// Handling one takes time, in which the thread could write over the others.
	struct overrun overruns[OVERRUN_RING];
	size_t fresh = 0;
	for (; watched->overruns_read != count; watched->overruns_read++)
		overruns[fresh++] = stats->overruns[watched->overruns_read % OVERRUN_RING];
	// If we lost the CPU in this run, they may have begun since, and seem to be in the future.
	if (fresh)
		read_clocks(watchdog);
	for (size_t i = 0; i < fresh; i++)
		handle_overrun(watchdog, index, &overruns[i]);
}

// For a unit in which the process exited.
static bool is_shut_down(const struct watchdog *watchdog, const struct pending_incident *pending,
			 int64_t elapsed_ns)
{
	if (!watchdog->end_request_ns)
		return elapsed_ns < LONGEST_SHUT_DOWN_NS;
	int64_t threshold_ns = pending_threshold_ns(pending);
	return pending->inspection.unit.start_ns + threshold_ns >= watchdog->end_request_ns;
}

static void close_tracker(struct watchdog *watchdog, struct tracker *tracker, bool is_exiting)
{
	struct pending_incident *pending = take(&tracker->pending);
	if (!pending)
		return;
	const struct inspection *inspection = &pending->inspection;
	int64_t elapsed_ns = inspection->last_look_ns - inspection->unit.start_ns;
	tracker->closed_start = inspection->unit.start_ticks;
	if (!inspection->state || (is_exiting && is_shut_down(watchdog, pending, elapsed_ns)))
		pending_dismiss(pending);
	else
		pending_confirm(pending, elapsed_ns, inspection->has_left);
}

static void close_unfinished(struct watchdog *watchdog, struct watched *watched)
{
	close_tracker(watchdog, &watched->backlog, watched->is_exiting);
	close_tracker(watchdog, &watched->unit, watched->is_exiting);
}

static void release(struct watchdog *watchdog, uint32_t index)
{
	struct watched *watched = &watchdog->watched[index];
	read_overruns(watchdog, index);
	close_unfinished(watchdog, watched);
	close_schedule(watched);
	*watched = (struct watched){ .overruns_read = watched->overruns_read };
	shmem_free_slot(watchdog->shmem, index);
}

// The lowest threshold among the classes that the unit could still end up in.
static uint64_t first_threshold_ticks(const struct rules *rules, uint32_t loop,
				      const struct votes *votes)
{
	unsigned leader = rules_elect(rules, loop, votes);
	uint64_t lowest = rules->classes[leader].threshold_ticks;
	for (unsigned i = 0; i < rules->type_count; i++) {
		const struct class_rule *type = &rules->classes[i];
		if (type->loop == loop &&
		    (leader >= rules->type_count ||
		     rules_tally(type, votes) >= rules_tally(&rules->classes[leader], votes)))
			lowest = MIN(lowest, type->threshold_ticks);
	}
	return lowest;
}

static uint64_t hasten(const struct watchdog *watchdog, uint64_t ticks)
{
	return watchdog->is_alert ? (uint64_t)(ALERT_SHARE * (double)ticks) : ticks;
}

static void consider(struct watchdog *watchdog, uint32_t index, uint64_t start_ticks,
		     int64_t *wake_ns)
{
	const struct slot *slot = &watchdog->shmem->slots.slots[index];
	uint32_t loop = slot->loop;
	if (!is_plausible(watchdog, start_ticks, loop))
		return;
	uint64_t age = watchdog->now_ticks - start_ticks;
	uint64_t limit = hasten(watchdog, watchdog->lowest_ticks);
	if (age >= limit) {
		limit = hasten(watchdog,
			       first_threshold_ticks(watchdog->rules, loop, &slot->votes));
		if (age < limit)
			watchdog->mixed_until_ns = watchdog->now_ns + MIXED_NS;
	}
	if (age >= limit)
		watchdog->watched[index].unit.pending =
			open_pending(watchdog, index, start_ticks, loop, false);
	else if (!watchdog->is_busy || 8 * age >= limit) // A busy thread is always in some unit.
		*wake_ns = MIN(*wake_ns, watchdog->now_ns + to_ns(watchdog, limit - age) + 1);
}

// The current unit does not count: it may yet turn out to be an incident of its own.
static void consider_backlog(struct watchdog *watchdog, uint32_t index, uint64_t backlog_ticks,
			     uint64_t unit_ticks)
{
	uint32_t loop = watchdog->shmem->slots.slots[index].loop;
	if (!is_plausible(watchdog, backlog_ticks, loop) || unit_ticks > watchdog->now_ticks)
		return;
	uint64_t limit = watchdog->rules->backlog_limit_ticks[loop];
	if (limit && unit_ticks >= backlog_ticks + limit)
		watchdog->watched[index].backlog.pending =
			open_pending(watchdog, index, backlog_ticks, loop, true);
}

// The agent would end it only at its next wake, which may be long in coming.
static void end_paused_backlog(struct watchdog *watchdog, uint32_t index, uint64_t backlog_ticks)
{
	uint32_t loop = watchdog->shmem->slots.slots[index].loop;
	uint64_t paused_ticks = slots_stats(&watchdog->shmem->slots, index)->paused_ticks;
	if (is_plausible(watchdog, backlog_ticks, loop) &&
	    paused_ticks >= backlog_ticks + watchdog->rules->backlog_limit_ticks[loop] &&
	    paused_ticks + watchdog->rules->longest_pause_ticks < watchdog->now_ticks)
		handle_overrun(watchdog, index,
			       &(struct overrun){ backlog_ticks, paused_ticks, .loop = loop,
						  .is_backlog = true });
}

// Dismisses a unit that has ended in time. Returns whether the slot has one that is new to us.
static bool advance_tracker(struct tracker *tracker, uint64_t start_ticks)
{
	if (tracker->pending && !is_open(tracker, start_ticks))
		pending_dismiss(take(&tracker->pending));
	return !tracker->pending && start_ticks && start_ticks != tracker->closed_start;
}

static void watch_live(struct watchdog *watchdog, uint32_t index, int64_t *wake_ns)
{
	struct watched *watched = &watchdog->watched[index];
	const struct slot *slot = &watchdog->shmem->slots.slots[index];
	// Read in this order, a unit that has left the slot has its overrun in the ring, and the
	// unit that we see belongs to no later backlog than the one that we see.
	uint64_t start_ticks = slot->start_ticks, backlog_ticks = slot->backlog_ticks;
	read_overruns(watchdog, index);
	if (backlog_ticks && !start_ticks)
		end_paused_backlog(watchdog, index, backlog_ticks);
	if (advance_tracker(&watched->unit, start_ticks) && !watched->is_exiting)
		consider(watchdog, index, start_ticks, wake_ns);
	if (advance_tracker(&watched->backlog, backlog_ticks) && !watched->is_exiting)
		consider_backlog(watchdog, index, backlog_ticks, start_ticks);
	struct tracker *tracker = watched->unit.pending ? &watched->unit : &watched->backlog;
	struct pending_incident *pending = tracker->pending;
	if (!pending)
		return;
	struct votes votes = slot->votes;
	if (slot->start_ticks == start_ticks)
		pending->votes = votes;
	if (!pending->kind.hash && tracker == &watched->unit && has_kinds(watchdog, watched))
		pending->kind = kind_of_running(&pending->inspection);
	if (!pending_follow(pending, clock_now_ns(), wake_ns))
		release(watchdog, index);
	else if (pending->inspection.has_left)
		close_tracker(watchdog, tracker, false);
}

static void note_exit(struct watchdog *watchdog, pid_t pid)
{
	for (uint32_t i = 0, used = shmem_slots_used(watchdog->shmem); i < used; i++) {
		if (watchdog->watched[i].pid == pid && !watchdog->watched[i].is_exiting) {
			read_overruns(watchdog, i);
			watchdog->watched[i].is_exiting = true;
		}
	}
}

static void watch(struct watchdog *watchdog, uint32_t index, bool sweeps, int64_t *wake_ns)
{
	struct watched *watched = &watchdog->watched[index];
	const struct slot *slot = &watchdog->shmem->slots.slots[index];
	uint32_t state = slot->state;
	if (state < SLOT_LIVE && !watched->tid)
		return;
	if (!watched->tid) {
		shmem_name_thread(watchdog->shmem, index);
		watched->pid = slot->pid;
		watched->tid = slot->tid;
	}
	if (state == SLOT_EXITING)
		note_exit(watchdog, watched->pid);
	// A thread that crashed, or left by _exit, said nothing. Signal 0 only tests for it.
	if (state != SLOT_LIVE ||
	    (sweeps && tgkill(watched->pid, watched->tid, 0) < 0 && errno != EPERM))
		release(watchdog, index);
	else
		watch_live(watchdog, index, wake_ns);
}

static int64_t overrun_during(const struct watchdog *watchdog, const struct timed_request *timed)
{
	int64_t start_ns = timed->start_ns, end_ns = start_ns + timed->elapsed_ns, total_ns = 0;
	for (size_t i = 0; i < LENGTH(watchdog->overruns); i++) {
		const struct past_overrun *past = &watchdog->overruns[i];
		if (past->pid == timed->pid)
			total_ns +=
				clock_overlap_ns(past->start_ns, past->end_ns, start_ns, end_ns);
	}
	for (uint32_t i = 0, used = shmem_slots_used(watchdog->shmem); i < used; i++) {
		const struct watched *watched = &watchdog->watched[i];
		const struct pending_incident *open =
			watched->backlog.pending ?: watched->unit.pending;
		if (open && watched->pid == timed->pid &&
		    !pending_is_usual(open, watchdog->now_ns - open->inspection.unit.start_ns))
			total_ns += clock_overlap_ns(open->inspection.unit.start_ns, end_ns,
						     start_ns, end_ns);
	}
	return total_ns;
}

// A crowd of long polls that end together must not take up the round.
static void judge_replies(struct watchdog *watchdog)
{
	struct timed_request timed;
	int tries = REPLIES_PER_ROUND;
	while (kept_next_reply(watchdog->shmem, &watchdog->replies_read, &tries, &timed)) {
		late_judge(&watchdog->context, &timed, overrun_during(watchdog, &timed));
		timed_request_free(&timed);
	}
}

// Opening the file costs several times what reading it does, so the first few stay open.
static void read_baseline(struct watchdog *watchdog, uint32_t index, struct proc_schedule *out)
{
	struct watched *watched = &watchdog->watched[index];
	if (!watched->schedule_fd)
		watched->schedule_fd = MAX(proc_open_schedule(watched->pid, watched->tid), 0);
	if (watched->schedule_fd)
		proc_reread_schedule(watched->schedule_fd, out);
	if (index >= MOST_OPEN_SCHEDULES)
		close_schedule(watched);
}

// One thread at a time, so that the cost does not grow with their number.
static void refresh_a_baseline(struct watchdog *watchdog, uint32_t used)
{
	for (uint32_t i = 0; i < used; i++) {
		uint32_t index = (watchdog->next_baseline + i) % used;
		struct watched *watched = &watchdog->watched[index];
		const struct slot *slot = &watchdog->shmem->slots.slots[index];
		if (!watched->tid || slot->unit_count == watched->units_at_baseline ||
		    watched->unit.pending || watched->backlog.pending ||
		    watchdog->now_ns - watched->baselines[0].at_ns < BASELINE_AGE_NS)
			continue;
		watched->units_at_baseline = slot->unit_count;
		watched->baselines[1] = watched->baselines[0];
		watched->baselines[0].at_ns = watchdog->now_ns;
		read_baseline(watchdog, index, &watched->baselines[0].schedule);
		watchdog->next_baseline = index + 1;
		return;
	}
}

// Waking is most of what we cost. A busy program is looked at a third as often while all is well:
// its overruns are still caught, but up to two thresholds later. Beside requests that are rightly
// slow, that saving is too small to give up a stack for.
static struct wake routine_wake(struct watchdog *watchdog)
{
	int64_t lowest_ns = to_ns(watchdog, hasten(watchdog, watchdog->lowest_ticks));
	int64_t tick_ns = MIN(MAX(lowest_ns, NS_PER_MS), LONGEST_TICK_NS);
	if (watchdog->is_alert || watchdog->now_ns < watchdog->mixed_until_ns)
		return (struct wake){ watchdog->now_ns + tick_ns, tick_ns / 8 };
	bool may_doze =
		watchdog->is_busy && !alert_is_wary(&watchdog->context.alert, watchdog->now_ns);
	int64_t sleep_ns = may_doze ? MAX(tick_ns, MIN(3 * tick_ns, LONGEST_DOZE_NS)) : tick_ns;
	// With slack, the kernel wakes us on a timer interrupt that it was taking anyway.
	return (struct wake){ watchdog->now_ns + sleep_ns, tick_ns * 2 / 5 };
}

static void measure_load(struct watchdog *watchdog)
{
	uint32_t units = shmem_count_units(watchdog->shmem);
	watchdog->is_busy = (double)(units - watchdog->units_measured) * NS_PER_S >
			    BUSY_UNITS_PER_S * (double)(watchdog->now_ns - watchdog->measured_ns);
	watchdog->is_alert = alert_is_on(&watchdog->context.alert, watchdog->now_ns);
	watchdog->units_measured = units;
	watchdog->measured_ns = watchdog->now_ns;
}

// Hands the histograms, and the count of overruns that were not stored, to the recorder.
static void flush_counts(struct watchdog *watchdog)
{
	const struct profile *profile = watchdog->context.inspector.profile;
	VEC(struct latency_count) counts = { 0 };
	histograms_collect(&watchdog->histograms, watchdog->shmem);
	for (uint32_t i = 0; i < profile_class_count(profile); i++) {
		uint64_t *fresh = watchdog->histograms.counts[i];
		for (unsigned bucket = 0; bucket < BUCKET_COUNT; bucket++) {
			if (!fresh[bucket])
				continue;
			vec_push(&counts, { profile_class_name(profile, i),
					    to_ns(watchdog, bucket_start_ticks(bucket)),
					    to_ns(watchdog, bucket_start_ticks(bucket + 1)),
					    fresh[bucket] });
			fresh[bucket] = 0;
		}
	}
	if (counts.count || watchdog->context.unstored)
		recorder_add_counts(watchdog->context.recorder, counts.items, counts.count,
				    watchdog->context.unstored);
	watchdog->context.unstored = 0;
	watchdog->next_flush_ns = watchdog->now_ns + FLUSH_NS;
}

struct wake watchdog_run(struct watchdog *watchdog)
{
	read_clocks(watchdog);
	bool sweeps = watchdog->now_ns >= watchdog->next_sweep_ns;
	if (sweeps)
		watchdog->next_sweep_ns = watchdog->now_ns + SWEEP_NS;
	uint32_t used = shmem_slots_used(watchdog->shmem);
	measure_load(watchdog);
	int64_t needed_ns = INT64_MAX;
	for (uint32_t i = 0; i < used; i++)
		watch(watchdog, i, sweeps, &needed_ns);
	judge_replies(watchdog);
	refresh_a_baseline(watchdog, used);
	struct wake routine = routine_wake(watchdog);
	if (routine.at_ns >= watchdog->next_flush_ns)
		flush_counts(watchdog);
	// In a storm some unit is always due, and waking for each would cost more than the looks.
	bool is_storm = watchdog->now_ns - watchdog->context.budget.put_off_ns < STORM_NS;
	bool is_needed = needed_ns < routine.at_ns + routine.slack_ns && !is_storm;
	return is_needed ? (struct wake){ needed_ns, 0 } : routine;
}

void watchdog_note_late_wake(struct watchdog *watchdog, int64_t from_ns, int64_t to_ns)
{
	struct pending_context *context = &watchdog->context;
	context->late_wakes[watchdog->next_late_wake++ % LENGTH(context->late_wakes)] =
		(struct late_wake){ from_ns, to_ns };
}

void watchdog_note_end_request(struct watchdog *watchdog)
{
	watchdog->end_request_ns = clock_now_ns();
}

void watchdog_finish(struct watchdog *watchdog)
{
	watchdog_run(watchdog);
	for (uint32_t i = 0; i < watchdog->shmem->board->slot_count; i++)
		close_unfinished(watchdog, &watchdog->watched[i]);
	flush_counts(watchdog);
}
