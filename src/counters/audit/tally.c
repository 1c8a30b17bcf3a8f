#include "counters/audit/tally.h"

#include "counters/audit/catalog.h"
#include "counters/audit/worker.h"
#include "pmu/access.h"
#include "pmu/group.h"
#include "pmu/simulation.h"

#include <math.h>
#include <sys/resource.h>

enum { MOST_TRIES = 30 };

struct error *tally_parse_events(const char *list, event_vec *events)
{
	struct error *err = events_parse(list, events);
	VEC_EACH(event, events) {
		if (event->source == SOURCE_HARDWARE) {
			event->attr.exclude_kernel = event->attr.exclude_hv = true;
			event->attr.exclude_user = false;
		}
	}
	return err;
}

static struct error *count_run(const struct group *group, const struct job *job,
			       const struct workshop *workshop, uint64_t turns, double *count)
{
	struct reading before, after;
	struct error *err = group_read(group, &before);
	if (err)
		return err;
	group_enable(group);
	job_run(job, workshop, turns);
	group_disable(group);
	err = group_read(group, &after);
	if (err)
		return err;
	if (turns &&
	    after.running_ns - before.running_ns < (after.enabled_ns - before.enabled_ns) / 2)
		return error_new("it opens, but gets no counter to itself");
	*count = (double)(after.value - before.value);
	return NULL;
}

// A clock that samples has a timer interrupt the thread, even if no ring takes the samples.
static struct error *count_under_timer(const struct group *group, const struct job *job,
				       const struct workshop *workshop, struct job_tally *out)
{
	AUTO_EVENTS event_vec clock = { 0 };
	AUTO(group_free) struct group *timer = NULL;
	struct error *err = events_parse("cpu-clock", &clock);
	if (err)
		return err;
	clock.items->attr.sample_period = job->timer_period_ns;
	err = group_open(clock.items, 1, THIS_THREAD, &timer);
	if (err)
		return err;
	group_enable(timer);
	struct reading time = { 0 };
	err = count_run(group, job, workshop, job->turns, &out->count) ?: group_read(timer, &time);
	out->interrupts = floor((double)time.value / (double)job->timer_period_ns);
	return err;
}

static uint64_t switches_so_far(void)
{
	struct rusage usage;
	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw + usage.ru_nivcsw;
}

// Another process may force a switch, which is no fault of the counter's. That run is made again.
static struct error *count_undisturbed(const struct group *group, const struct job *job,
				       const struct workshop *workshop, double *count)
{
	for (int try = 0; try < MOST_TRIES; try++) {
		uint64_t before = switches_so_far();
		struct error *err = count_run(group, job, workshop, job->turns, count);
		if (err || switches_so_far() - before == job->turns)
			return err;
	}
	*count = NAN;
	return NULL;
}

static struct error *tally_job(const struct group *group, const struct job *job,
			       const struct workshop *workshop, struct job_tally *out)
{
	double overhead = INFINITY, count = 0;
	for (int i = 0; i < OVERHEAD_RUNS; i++) {
		struct error *err = count_run(group, job, workshop, 0, &count);
		if (err)
			return err;
		overhead = fmin(overhead, count);
	}
	job_prepare(job, workshop);
	struct error *err;
	if (job->timer_period_ns)
		err = count_under_timer(group, job, workshop, out);
	else if (job->chore == CHORE_NAP)
		err = count_undisturbed(group, job, workshop, &out->count);
	else
		err = count_run(group, job, workshop, job->turns, &out->count);
	out->count -= overhead;
	return err;
}

static enum chore chore_for(const char *event)
{
	int quantity = catalog_quantity(event);
	if (quantity == QUANTITY_SWITCHES)
		return CHORE_NAP;
	return quantity == QUANTITY_MIGRATIONS ? CHORE_HOP : CHORE_KERNEL;
}

static struct error *tally_event(const struct workshop *workshop, struct finding *finding,
				 const struct job *jobs, size_t job_count,
				 struct job_tally *tallies)
{
	AUTO_EVENTS event_vec events = { 0 };
	AUTO(group_free) struct group *group = NULL;
	struct error *err = tally_parse_events(finding->event, &events);
	if (err)
		return err;
	finding->source = events.items->source;
	err = access_check_survival() ?: group_open(events.items, 1, THIS_THREAD, &group);
	if (err)
		return err;
	if (!group_has(group, 0)) {
		if (group_lacks_kernel(group, 0) && finding->source == SOURCE_SOFTWARE)
			return error_new("only a privileged user may count it");
		return error_new("this machine has no such event");
	}
	for (size_t i = 0; !err && i < job_count; i++)
		if (jobs[i].chore == chore_for(finding->event))
			err = tally_job(group, &jobs[i], workshop, &tallies[i]);
	return err;
}

static void tally_events(const struct workshop *workshop, finding_vec *findings,
			 const struct job *jobs, size_t job_count, struct job_tally *tallies)
{
	for (size_t i = 0; i < findings->count; i++) {
		struct finding *finding = &findings->items[i];
		if (finding->refusal || finding_verdict(finding) == TRUST_DEAD)
			continue;
		struct error *refusal =
			tally_event(workshop, finding, jobs, job_count, &tallies[i * job_count]);
		if (refusal)
			finding->refusal = take(&refusal->message);
		error_free(refusal);
	}
}

// The simulated PMU counts every event at once, but only in a process that it runs.
static struct error *tally_simulated(const struct simulation *simulation,
				     const finding_vec *findings, const struct job *jobs,
				     size_t job_count, struct job_tally *tallies)
{
	AUTO(order_free) struct order *order = NULL;
	struct error *err = order_new(jobs, job_count, &order) ?: worker_count(order, simulation);
	if (err)
		return err;
	VEC_EACH(finding, findings) {
		enum simulated_event event;
		bool exists = simulated_event_find(finding->event, &event);
		for (size_t i = 0; exists && i < job_count; i++)
			tallies[i] = (struct job_tally){ (double)order->counts[i][event],
							 (double)order->counts[i][SIM_INTERRUPTS] };
		tallies += job_count;
	}
	return NULL;
}

struct error *tally_jobs(const struct bench *bench, finding_vec *findings, const struct job *jobs,
			 size_t job_count, struct job_tally **out)
{
	AUTO_FREE struct job_tally *tallies =
		xcalloc(findings->count * job_count, sizeof(*tallies));
	for (size_t i = 0; i < findings->count * job_count; i++)
		tallies[i] = (struct job_tally){ NAN, NAN };
	struct error *err = NULL;
	if (bench->simulation)
		err = tally_simulated(bench->simulation, findings, jobs, job_count, tallies);
	else
		tally_events(&bench->workshop, findings, jobs, job_count, tallies);
	if (!err)
		*out = take(&tallies);
	return err;
}
