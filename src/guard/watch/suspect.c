#include "guard/watch/suspect.h"

#include "base/clock.h"
#include "base/file.h"
#include "guard/inspect/backlog.h"
#include "guard/inspect/tiebreak.h"

// Most overruns are over by then, and are written once.
#define FIRST_REPORT_NS (300 * NS_PER_MS)
#define ALERT_NS (60 * NS_PER_S)
#define SHORTEST_RETRY_NS (20 * NS_PER_MS)
#define LONGEST_RETRY_NS NS_PER_S
#define SHORTEST_REPORT_GAP_NS (750 * NS_PER_MS)
#define LONGEST_REPORT_GAP_NS (10 * NS_PER_S)

void court_update_budget(struct court *court, int64_t now_ns)
{
	budget_update(&court->budget, now_ns,
		      clock_ns(CLOCK_PROCESS_CPUTIME_ID) + court->inspector.ptrace.cpu_ns);
}

struct suspect *suspect_new(const struct unit *unit, const struct baseline *baseline)
{
	struct suspect *suspect = xcalloc(1, sizeof(*suspect));
	suspect->inspection.unit = *unit;
	suspect->baseline = *baseline;
	suspect->time_ns = clock_unix_ns(unit->start_ns);
	return suspect;
}

static uint32_t elect(const struct court *court, const struct suspect *suspect)
{
	const struct rules *rules = &court->inspector.exchange->board->rules;
	const struct unit *unit = &suspect->inspection.unit;
	return unit->is_backlog ? rules->type_count + unit->loop
				: rules_elect(rules, unit->loop, &suspect->votes);
}

static int64_t threshold_as(const struct court *court, const struct suspect *suspect,
			    uint32_t class)
{
	const struct profile *profile = court->inspector.profile;
	if (suspect->inspection.unit.is_backlog)
		return profile_backlog_limit_ns(profile, suspect->inspection.unit.loop);
	return profile_threshold_ns(profile, class);
}

int64_t suspect_threshold_ns(const struct court *court, const struct suspect *suspect)
{
	return threshold_as(court, suspect, elect(court, suspect));
}

static struct observations observe(const struct court *court, const struct suspect *suspect,
				   uint32_t class, int64_t elapsed_ns, bool is_ours)
{
	const struct inspection *inspection = &suspect->inspection;
	const struct unit *unit = &inspection->unit;
	struct observations seen = { elapsed_ns, threshold_as(court, suspect, class),
				     .run_since_before_ns = -1, .wait_since_before_ns = -1 };
	struct proc_schedule after = inspection->last_schedule;
	if (inspection->has_schedule ||
	    (is_ours && proc_read_schedule(unit->pid, unit->tid, &after))) {
		// With no baseline the thread is new, and its account began at zero.
		seen.run_since_before_ns = after.run_ns - suspect->baseline.schedule.run_ns;
		seen.wait_since_before_ns = after.wait_ns - suspect->baseline.schedule.wait_ns;
	}
	for (size_t i = 0; i < LENGTH(court->late_wakes); i++) {
		const struct late_wake *late = &court->late_wakes[i];
		seen.overslept_ns += MAX(MIN(late->to_ns, unit->start_ns + elapsed_ns) -
						 MAX(late->from_ns, unit->start_ns),
					 0);
	}
	return seen;
}

static uint64_t serial_of(struct court *court, struct suspect *suspect)
{
	if (!suspect->serial)
		suspect->serial = ++court->last_serial;
	return suspect->serial;
}

static void report(struct court *court, struct suspect *suspect, int64_t elapsed_ns, bool finished,
		   bool is_final)
{
	const struct unit *unit = &suspect->inspection.unit;
	const struct profile *profile = court->inspector.profile;
	uint32_t class = tiebreak_by_stacks(profile, &court->inspector.exchange->board->rules,
					    elect(court, suspect), &suspect->votes,
					    &suspect->inspection.samples);
	struct draft draft = { serial_of(court, suspect), incident_new(), .class = class,
			       .is_final = is_final };
	bool is_ours = !inspection_is_foreign(&court->inspector, &suspect->inspection);
	struct observations seen = observe(court, suspect, class, elapsed_ns, is_ours);
	struct incident *incident = draft.incident;
	incident->time_ns = suspect->time_ns;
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
		backlog_describe(unit, profile, court->inspector.exchange->ticks_per_ns, incident);
	struct proc_stat stat = suspect->inspection.first_stat;
	if (stat.state || (is_ours && proc_read_stat(unit->pid, unit->tid, &stat)))
		incident->thread = xstrdup(stat.name);
	inspection_report(&suspect->inspection, &seen, &draft);
	if (incident->no_stack && incident->cause != CAUSE_PREEMPTED)
		court->alert_until_ns = clock_now_ns() + ALERT_NS;
	recorder_add(court->recorder, &draft);
	suspect->is_reported = true;
}

static bool may_store(struct court *court, const struct suspect *suspect)
{
	return suspect->is_reported || suspect->inspection.samples.count ||
	       budget_take_incident(&court->budget);
}

// Not at the first look: that must be quick, and many a suspect is done before the next.
static void ask_peer(struct court *court, struct suspect *suspect)
{
	const struct unit *unit = &suspect->inspection.unit;
	int fd = unit->slot->request_fd;
	if (!court->names_peers || suspect->serial || fd < 0 || !suspect->inspection.space ||
	    unit->is_backlog || !unit_is_running(unit))
		return;
	char *link = file_read_link("/proc/%d/task/%d/fd/%d", unit->pid, unit->tid, fd);
	if (link)
		recorder_add_peer(court->recorder, serial_of(court, suspect), unit->pid, link);
}

// The longer a unit has run, the less a moment's delay matters.
static int64_t pause_ns(int64_t elapsed_ns, int64_t shortest_ns, int64_t longest_ns)
{
	return MAX(MIN(elapsed_ns / 8, longest_ns), shortest_ns);
}

static void report_if_due(struct court *court, struct suspect *suspect, int64_t now_ns,
			  bool has_looked)
{
	const struct unit *unit = &suspect->inspection.unit;
	int64_t elapsed_ns = now_ns - unit->start_ns;
	if (elapsed_ns < suspect_threshold_ns(court, suspect) + FIRST_REPORT_NS ||
	    now_ns < suspect->next_report_ns)
		return;
	// Without a look there is nothing to add, and no sign that the thread is still there.
	if (!has_looked && (suspect->is_reported || !proc_is_alive(unit->pid, unit->tid)))
		return;
	if (!may_store(court, suspect))
		return;
	report(court, suspect, elapsed_ns, false, false);
	suspect->next_report_ns =
		now_ns + pause_ns(elapsed_ns, SHORTEST_REPORT_GAP_NS, LONGEST_REPORT_GAP_NS);
}

bool suspect_follow(struct court *court, struct suspect *suspect, int64_t now_ns, int64_t *wake_ns)
{
	struct inspection *inspection = &suspect->inspection;
	if (now_ns >= inspection->next_look_ns) {
		int64_t elapsed_ns = now_ns - inspection->unit.start_ns;
		int64_t threshold_ns = suspect_threshold_ns(court, suspect);
		court_update_budget(court, now_ns);
		if (!budget_allows_look(&court->budget, elapsed_ns, threshold_ns)) {
			inspection->next_look_ns =
				now_ns + pause_ns(elapsed_ns, SHORTEST_RETRY_NS, LONGEST_RETRY_NS);
			report_if_due(court, suspect, now_ns, false);
			return true; // The next tick will do: it is not worth a wake-up.
		}
		if (inspection->began_ns && elapsed_ns >= threshold_ns)
			ask_peer(court, suspect);
		if (!inspection_look(&court->inspector, inspection, now_ns))
			return false;
		report_if_due(court, suspect, now_ns, true);
	}
	if (inspection->began_ns)
		*wake_ns = MIN(*wake_ns, inspection->next_look_ns);
	return true;
}

static void suspect_free(struct court *court, struct suspect *suspect)
{
	inspection_free(&court->inspector, &suspect->inspection);
	free(suspect);
}

void suspect_convict(struct court *court, struct suspect *suspect, int64_t elapsed_ns,
		     bool finished)
{
	inspection_close(&court->inspector, &suspect->inspection,
			 suspect->inspection.unit.start_ns + elapsed_ns);
	bool is_incident = !inspection_is_astray(&suspect->inspection) &&
			   elapsed_ns >= suspect_threshold_ns(court, suspect);
	if (is_incident && may_store(court, suspect)) {
		report(court, suspect, elapsed_ns, finished, true);
		suspect_free(court, suspect);
		return;
	}
	court->unstored += is_incident;
	suspect_acquit(court, suspect);
}

void suspect_acquit(struct court *court, struct suspect *suspect)
{
	if (suspect->serial)
		recorder_add(court->recorder,
			     &(struct draft){ .serial = suspect->serial, .is_final = true });
	suspect_free(court, suspect);
}
