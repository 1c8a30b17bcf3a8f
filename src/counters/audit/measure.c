#include "counters/audit/measure.h"

#include "base/text.h"
#include "counters/audit/catalog.h"
#include "counters/audit/worker.h"
#include "pmu/access.h"
#include "pmu/group.h"
#include "pmu/simulation.h"

#include <math.h>
#include <sys/resource.h>

enum { MOST_TRIES = 30 };

struct error *measure_parse_events(const char *list, event_vec *events)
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
			       const struct job_env *env, uint64_t turns, double *count)
{
	struct reading before, after;
	struct error *err = group_read(group, &before);
	if (err)
		return err;
	group_enable(group);
	job_run(job, env, turns);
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
				       const struct job_env *env, struct job_result *out)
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
	err = count_run(group, job, env, job->turns, &out->count) ?: group_read(timer, &time);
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
				       const struct job_env *env, double *count)
{
	for (int try = 0; try < MOST_TRIES; try++) {
		uint64_t before = switches_so_far();
		struct error *err = count_run(group, job, env, job->turns, count);
		if (err || switches_so_far() - before == job->turns)
			return err;
	}
	*count = NAN;
	return NULL;
}

static struct error *measure_job(const struct group *group, const struct job *job,
				 const struct job_env *env, struct job_result *out)
{
	double overhead = INFINITY, count = 0;
	for (int i = 0; i < OVERHEAD_RUNS; i++) {
		struct error *err = count_run(group, job, env, 0, &count);
		if (err)
			return err;
		overhead = fmin(overhead, count);
	}
	job_prepare(job, env);
	struct error *err;
	if (job->timer_period_ns)
		err = count_under_timer(group, job, env, out);
	else if (job->kind == JOB_SLEEP)
		err = count_undisturbed(group, job, env, &out->count);
	else
		err = count_run(group, job, env, job->turns, &out->count);
	out->count -= overhead;
	return err;
}

static enum job_kind job_kind_for(const char *event)
{
	int quantity = catalog_quantity(event);
	if (quantity == QUANTITY_SWITCHES)
		return JOB_SLEEP;
	return quantity == QUANTITY_MIGRATIONS ? JOB_MIGRATE : JOB_KERNEL;
}

static struct error *measure_event(const struct job_env *env, struct finding *finding,
				   const struct job *jobs, size_t job_count,
				   struct job_result *results)
{
	AUTO_EVENTS event_vec events = { 0 };
	AUTO(group_free) struct group *group = NULL;
	struct error *err = measure_parse_events(finding->event, &events);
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
		if (jobs[i].kind == job_kind_for(finding->event))
			err = measure_job(group, &jobs[i], env, &results[i]);
	return err;
}

static void measure_events(const struct job_env *env, finding_vec *findings, const struct job *jobs,
			   size_t job_count, struct job_result *results)
{
	for (size_t i = 0; i < findings->count; i++) {
		struct finding *finding = &findings->items[i];
		if (finding->refusal || finding_verdict(finding) == TRUST_DEAD)
			continue;
		struct error *refusal =
			measure_event(env, finding, jobs, job_count, &results[i * job_count]);
		if (refusal)
			finding->refusal = take(&refusal->message);
		error_free(refusal);
	}
}

// The simulated PMU counts every event at once, but only in a process that it runs.
static struct error *measure_simulated(const struct simulation *simulation,
				       const finding_vec *findings, const struct job *jobs,
				       size_t job_count, struct job_result *results)
{
	AUTO_FREE char *all = NULL;
	for (enum simulated_event event = 0; event < SIM_EVENT_COUNT; event++)
		text_append(&all, ",", simulated_event_name(event));
	struct meter_request request = { .events = all, .simulation = simulation };
	AUTO(batch_free) struct batch *batch = NULL;
	struct error *err = batch_new(jobs, job_count, &batch) ?: worker_run(batch, request);
	if (err)
		return err;
	VEC_EACH(finding, findings) {
		enum simulated_event event;
		bool exists = simulated_event_find(finding->event, &event);
		for (size_t i = 0; exists && i < job_count; i++)
			results[i] =
				(struct job_result){ (double)batch->counts[i][event],
						     (double)batch->counts[i][SIM_INTERRUPTS] };
		results += job_count;
	}
	return NULL;
}

struct error *measure_jobs(const struct audit_setup *setup, finding_vec *findings,
			   const struct job *jobs, size_t job_count, struct job_result **out)
{
	AUTO_FREE struct job_result *results =
		xcalloc(findings->count * job_count, sizeof(*results));
	for (size_t i = 0; i < findings->count * job_count; i++)
		results[i] = (struct job_result){ NAN, NAN };
	struct error *err = NULL;
	if (setup->simulation)
		err = measure_simulated(setup->simulation, findings, jobs, job_count, results);
	else
		measure_events(&setup->env, findings, jobs, job_count, results);
	if (!err)
		*out = take(&results);
	return err;
}
