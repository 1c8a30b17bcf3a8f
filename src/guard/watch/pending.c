#include "guard/watch/pending.h"

#include "base/clock.h"
#include "base/file.h"
#include "guard/inspect/backlog.h"
#include "guard/inspect/housekeeping.h"
#include "guard/inspect/tiebreak.h"

// Most overruns are over by then, and are written once.
#define FIRST_REPORT_NS (300 * NS_PER_MS)
#define SHORTEST_RETRY_NS (20 * NS_PER_MS)
#define LONGEST_RETRY_NS NS_PER_S
#define SHORTEST_REPORT_GAP_NS (750 * NS_PER_MS)
#define LONGEST_REPORT_GAP_NS (10 * NS_PER_S)

struct pending_incident *pending_new(struct pending_context *context, const struct unit *unit,
				     const struct baseline *baseline)
{
	struct pending_incident *pending = xcalloc(1, sizeof(*pending));
	pending->context = context;
	pending->inspection.inspector = &context->inspector;
	pending->inspection.unit = *unit;
	pending->baseline = *baseline;
	pending->time_ns = clock_unix_ns(unit->start_ns);
	return pending;
}

static uint32_t elect(const struct pending_incident *pending)
{
	const struct rules *rules = &pending->context->inspector.shmem->board->rules;
	const struct unit *unit = &pending->inspection.unit;
	return unit->is_backlog ? rules->type_count + unit->loop
				: rules_elect(rules, unit->loop, &pending->votes);
}

static int64_t threshold_as(const struct pending_incident *pending, uint32_t class)
{
	const struct profile *profile = pending->context->inspector.profile;
	if (pending->inspection.unit.is_backlog)
		return profile_backlog_limit_ns(profile, pending->inspection.unit.loop);
	return pending->kind.hash ? profile_unit_threshold_ns(profile, pending->kind.learned)
				  : profile_threshold_ns(profile, class);
}

int64_t pending_threshold_ns(const struct pending_incident *pending)
{
	return threshold_as(pending, elect(pending));
}

bool pending_is_usual(const struct pending_incident *pending, int64_t elapsed_ns)
{
	return pending->kind.hash && elapsed_ns < pending_threshold_ns(pending);
}

int64_t pending_overslept_ns(const struct pending_context *context, int64_t start_ns,
			     int64_t elapsed_ns)
{
	int64_t total_ns = 0;
	for (size_t i = 0; i < LENGTH(context->late_wakes); i++) {
		const struct late_wake *late = &context->late_wakes[i];
		total_ns += clock_overlap_ns(late->from_ns, late->to_ns, start_ns,
					     start_ns + elapsed_ns);
	}
	return total_ns;
}

static struct observations observe(const struct pending_incident *pending, uint32_t class,
				   int64_t elapsed_ns, bool is_ours)
{
	const struct inspection *inspection = &pending->inspection;
	const struct unit *unit = &inspection->unit;
	struct observations seen = { elapsed_ns, threshold_as(pending, class),
				     .run_since_before_ns = -1, .wait_since_before_ns = -1 };
	struct proc_schedule after = inspection->last_schedule;
	if (inspection->has_schedule ||
	    (is_ours && proc_read_schedule(unit->pid, unit->tid, &after))) {
		// With no baseline the thread is new, and its times began at zero.
		seen.run_since_before_ns = after.run_ns - pending->baseline.schedule.run_ns;
		seen.wait_since_before_ns = after.wait_ns - pending->baseline.schedule.wait_ns;
		seen.turns_since_before = (int64_t)(after.turns - pending->baseline.schedule.turns);
		seen.usual_wait_ns = after.wait_ns / (int64_t)MAX(after.turns, 1);
	}
	seen.overslept_ns = pending_overslept_ns(pending->context, unit->start_ns, elapsed_ns);
	return seen;
}

static uint64_t serial_of(struct pending_incident *pending)
{
	if (!pending->serial)
		pending->serial = ++pending->context->last_serial;
	return pending->serial;
}

static void report(struct pending_incident *pending, int64_t elapsed_ns, bool finished,
		   bool is_final)
{
	struct pending_context *context = pending->context;
	const struct unit *unit = &pending->inspection.unit;
	const struct profile *profile = context->inspector.profile;
	const struct samples *samples = &pending->inspection.samples;
	uint32_t elected = tiebreak_by_stacks(profile, &context->inspector.shmem->board->rules,
					      elect(pending), &pending->votes, samples);
	bool is_unasked = housekeeping_held_unit(profile, unit->loop, elected, samples);
	uint32_t class = is_unasked ? profile->types.count + unit->loop : elected;
	struct raw_incident raw = { serial_of(pending),
				    incident_new(),
				    .class = class,
				    .is_final = is_final,
				    .is_update = pending->is_reported,
				    .is_unasked = is_unasked };
	bool is_ours = !inspection_is_foreign(&pending->inspection);
	struct observations seen = observe(pending, elected, elapsed_ns, is_ours);
	struct incident *incident = raw.incident;
	incident->time_ns = pending->time_ns;
	incident->pid = unit->pid;
	incident->tid = unit->tid;
	incident->elapsed_ns = elapsed_ns;
	incident->threshold_ns = seen.threshold_ns;
	incident->finished = finished;
	if (class < profile->types.count) {
		incident->type = xstrdup(profile->types.items[class].name);
		incident->usual_ns = profile->types.items[class].timing.median_ns;
	}
	if (unit->is_backlog)
		backlog_describe(unit, profile, context->inspector.shmem->ticks_per_ns, incident);
	struct proc_stat stat = pending->inspection.first_stat;
	if (stat.state || (is_ours && proc_read_stat(unit->pid, unit->tid, &stat)))
		incident->thread = xstrdup(stat.name);
	inspection_report(&pending->inspection, &seen, &raw);
	kind_describe(&pending->kind, incident);
	if (is_final)
		alert_note(&context->alert, elected, incident, clock_now_ns());
	recorder_add(context->recorder, &raw);
	pending->is_reported = true;
}

static bool may_store(const struct pending_incident *pending, int64_t elapsed_ns)
{
	struct budget *budget = &pending->context->budget;
	int64_t now_ns = clock_now_ns();
	return pending->is_reported || pending->inspection.samples.count ||
	       rate_limit_take(&budget->incidents, now_ns, elapsed_ns) ||
	       rate_limit_take(&budget->reserves[elect(pending)].incidents, now_ns, elapsed_ns);
}

// Not at the first look: that must be quick, and many units end before the next.
static void look_up_peer(struct pending_incident *pending)
{
	const struct unit *unit = &pending->inspection.unit;
	int fd = pending->inspection.request.verb ? pending->inspection.request_fd
						  : unit->slot->request_fd;
	if (!pending->context->inspector.names_peers || pending->serial || fd < 0 ||
	    !pending->inspection.space || unit->is_backlog || !unit_is_running(unit))
		return;
	char *link = file_read_link("/proc/%d/task/%d/fd/%d", unit->pid, unit->tid, fd);
	if (link)
		recorder_add_peer(pending->context->recorder, serial_of(pending), unit->pid, link);
}

// The longer a unit has run, the less a moment's delay matters.
static int64_t backoff_ns(int64_t elapsed_ns, int64_t shortest_ns, int64_t longest_ns)
{
	return MAX(MIN(elapsed_ns / 8, longest_ns), shortest_ns);
}

static bool is_warm_up(const struct pending_incident *pending, int64_t elapsed_ns)
{
	return !pending->is_reported &&
	       warm_up_explains(&pending->context->warm_up, &pending->inspection, elapsed_ns,
				pending_threshold_ns(pending));
}

static bool is_shut_down(const struct pending_incident *pending, int64_t elapsed_ns)
{
	return elapsed_ns < LONGEST_SHUT_DOWN_NS &&
	       kind_is_shut_down(&pending->kind, &pending->inspection);
}

static void report_if_due(struct pending_incident *pending, int64_t now_ns, bool has_looked)
{
	const struct unit *unit = &pending->inspection.unit;
	int64_t elapsed_ns = now_ns - unit->start_ns;
	if (elapsed_ns < pending_threshold_ns(pending) + FIRST_REPORT_NS ||
	    now_ns < pending->next_report_ns)
		return;
	// Its reply may yet show that it is of a kind that is rightly slow.
	if (pending->kind.hash == KIND_UNREAD &&
	    elapsed_ns < kind_highest_threshold_ns(pending->context->inspector.profile))
		return;
	// Without a look there is nothing to add, and no sign that the thread is still there.
	if (!has_looked && (pending->is_reported || !proc_is_alive(unit->pid, unit->tid)))
		return;
	if (is_warm_up(pending, elapsed_ns) || is_shut_down(pending, elapsed_ns) ||
	    !may_store(pending, elapsed_ns))
		return;
	report(pending, elapsed_ns, false, false);
	pending->next_report_ns =
		now_ns + backoff_ns(elapsed_ns, SHORTEST_REPORT_GAP_NS, LONGEST_REPORT_GAP_NS);
}

// One stall's first stacks matter more than another's hundredth.
static bool may_look(struct pending_incident *pending, int64_t now_ns, int64_t elapsed_ns,
		     int64_t threshold_ns)
{
	enum { FIRST_LOOKS = 4 };
	struct budget *budget = &pending->context->budget;
	int64_t cpu_ns =
		clock_ns(CLOCK_PROCESS_CPUTIME_ID) + pending->context->inspector.ptrace.cpu_ns;
	if (budget_take_look(budget, now_ns, cpu_ns, elapsed_ns, threshold_ns))
		return true;
	if (!pending->looks_granted && !pending->inspection.samples.count &&
	    elapsed_ns >= threshold_ns &&
	    rate_limit_take(&budget->reserves[elect(pending)].first_looks, now_ns, elapsed_ns))
		pending->looks_granted = FIRST_LOOKS;
	return pending->looks_granted && pending->looks_granted--;
}

bool pending_follow(struct pending_incident *pending, int64_t now_ns, int64_t *wake_ns)
{
	struct inspection *inspection = &pending->inspection;
	holder_search_collect(&inspection->holder, inspection->inspector, &inspection->samples,
			      now_ns);
	// A kind that is rightly slow is left in peace until it nears its own threshold.
	int64_t near_ns = inspection->unit.start_ns + pending_threshold_ns(pending) / 5 * 3;
	if (pending->kind.learned && !inspection->began_ns && now_ns < near_ns) {
		*wake_ns = MIN(*wake_ns, near_ns);
		return true;
	}
	if (now_ns >= inspection->next_look_ns) {
		int64_t elapsed_ns = now_ns - inspection->unit.start_ns;
		int64_t threshold_ns = pending_threshold_ns(pending);
		if (!may_look(pending, now_ns, elapsed_ns, threshold_ns)) {
			inspection->was_put_off = true;
			pending->context->budget.put_off_ns = now_ns;
			inspection->next_look_ns =
				now_ns +
				backoff_ns(elapsed_ns, SHORTEST_RETRY_NS, LONGEST_RETRY_NS);
			report_if_due(pending, now_ns, false);
			return true; // The next tick will do: it is not worth a wake-up.
		}
		if (inspection->began_ns && elapsed_ns >= threshold_ns)
			look_up_peer(pending);
		if (!inspection_look(inspection, now_ns))
			return false;
		// The last look that it is sure of must be late enough to search for a holder.
		if (pending->looks_granted == 1 && inspection->state == CAUSE_BLOCKED)
			inspection->next_look_ns += SEARCH_AFTER_NS;
		if (!inspection->has_left)
			report_if_due(pending, now_ns, true);
	}
	if (inspection->began_ns)
		*wake_ns = MIN(*wake_ns, inspection->next_look_ns);
	return true;
}

static void pending_free(struct pending_incident *pending)
{
	inspection_free(&pending->inspection);
	free(pending);
}

void pending_confirm(struct pending_incident *pending, int64_t elapsed_ns, bool finished)
{
	inspection_close(&pending->inspection, pending->inspection.unit.start_ns + elapsed_ns);
	bool is_incident =
		elapsed_ns >= pending_threshold_ns(pending) && !is_shut_down(pending, elapsed_ns);
	if (is_incident && is_warm_up(pending, elapsed_ns)) {
		warm_up_count(&pending->context->warm_up, pending->inspection.unit.pid);
		is_incident = false;
	}
	if (is_incident && may_store(pending, elapsed_ns)) {
		report(pending, elapsed_ns, finished, true);
		pending_free(pending);
		return;
	}
	pending->context->unstored += is_incident;
	pending_dismiss(pending);
}

void pending_dismiss(struct pending_incident *pending)
{
	if (pending->serial)
		recorder_add(pending->context->recorder,
			     &(struct raw_incident){ .serial = pending->serial,
						     .is_final = true,
						     .is_update = true });
	pending_free(pending);
}
