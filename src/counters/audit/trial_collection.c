#include "counters/audit/catalog.h"
#include "counters/audit/trials.h"
#include "pmu/decode.h"
#include "pmu/group.h"
#include "pmu/ring.h"

#include <errno.h>
#include <math.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

enum {
	FRESH_PAGES = 512,
	PERIOD = 2000003, // In cycles or nanoseconds: less than a process's turn on the CPU.
	RING_SIZE = 256 << 10,
};

#define COLLECTED_NS (100 * NS_PER_MS)

enum { LEADER, MEASURED, SWITCHES, MEMBERS };

struct workload {
	const struct job_env *env;
	struct job job;
	uint64_t repeats;
	double truth;
	const char *event, *leader;
};

static _Noreturn void make_noise(pid_t parent)
{
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	struct job_env env;
	struct job jobs[] = { job_of(&kernel_arithmetic), job_with_faults(FRESH_PAGES) };
	bool is_open = !error_discard(job_env_open(&env));
	for (size_t i = 0; is_open && getppid() == parent; i++)
		job_repeat(&jobs[i % LENGTH(jobs)], &env, 1);
	_exit(0);
}

// Shares out the counts between samples as the way of filtering would. Of other processes, only the
// fact that they are not ours is used.
static double sum_samples(struct ring *ring, const struct perf_event_attr *attr, double total,
			  struct collection_way *way)
{
	uint64_t previous[MEMBERS] = { 0 };
	double sum = 0, used = 0, mixed = 0;
	pid_t self = getpid();
	for (const struct perf_event_header *record; (record = ring_peek(ring)); ring_pop(ring)) {
		struct sample sample;
		struct sampled_totals totals;
		if (record->type != PERF_RECORD_SAMPLE ||
		    !decode_sample(record, attr, &sample, &totals))
			continue;
		uint64_t now[MEMBERS] = { 0 };
		for (size_t i = 0; i < MIN(totals.count, (size_t)MEMBERS); i++)
			now[i] = totals.first[i * totals.stride];
		if (way->filtering != FILTER_AT_INTERRUPT || sample.pid == self) {
			sum += (double)(now[MEASURED] - previous[MEASURED]);
			used++;
			mixed += sample.pid != self || now[SWITCHES] != previous[SWITCHES];
		}
		memcpy(previous, now, sizeof(now));
	}
	way->mixed_share = mixed / used;
	return sum + total - (double)previous[MEASURED];
}

static struct error *collect(const struct workload *work, struct collection_way *way)
{
	// A per-task event is out of the CPU whenever its task is, so no switch mixes anything in.
	bool is_per_task = way->filtering == FILTER_AT_SWITCH;
	struct group_place place = { is_per_task ? 0 : -1, is_per_task ? -1 : work->env->cpu };
	AUTO_FREE char *list = xasprintf("%s,%s%s", work->leader, work->event,
					 is_per_task ? "" : ",context-switches");
	AUTO_EVENTS event_vec events = { 0 };
	struct error *err = measure_parse_events(list, &events);
	if (err)
		return err;
	struct perf_event_attr *attr = &events.items[LEADER].attr;
	if (way->is_sampled) {
		attr->sample_period = PERIOD;
		attr->sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_READ;
	}
	AUTO(group_free) struct group *group = NULL;
	AUTO(ring_free) struct ring *ring = NULL;
	err = group_open(events.items, events.count, place, &group);
	if (!err && !(group_has(group, LEADER) && group_has(group, MEASURED)))
		err = error_new("cannot count %s", list);
	if (!err && way->is_sampled)
		err = ring_map(group_descriptor(group), RING_SIZE, &ring);
	if (err)
		return err;

	job_repeat(&work->job, work->env, 1);
	group_enable(group);
	job_repeat(&work->job, work->env, work->repeats);
	group_disable(group);
	struct reading readings[MEMBERS];
	err = group_read(group, readings);
	if (err || !readings[MEASURED].running_ns)
		return err;
	double count = (double)readings[MEASURED].value;
	// As group_open asked for it, which is how the samples are laid out.
	attr->read_format =
		PERF_FORMAT_GROUP | PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
	way->error = (ring ? sum_samples(ring, attr, count, way) : count) / work->truth - 1;
	return NULL;
}

static struct workload plan_workload(const struct job_env *env, const char *event, bool has_cycles)
{
	int quantity = catalog_quantity(event);
	struct workload work = {
		.env = env,
		.job = quantity == KERNEL_INSTRUCTIONS ? job_of(&kernel_arithmetic)
						       : job_with_faults(FRESH_PAGES),
		.event = event,
		.leader = quantity == KERNEL_INSTRUCTIONS && has_cycles ? "cycles" : "cpu-clock",
	};
	work.repeats = job_times_to_fill(&work.job, env, COLLECTED_NS);
	work.truth = (double)work.repeats * job_truth(&work.job, quantity);
	return work;
}

struct error *trial_collection(const struct audit_setup *setup, finding_vec *findings)
{
	static const struct collection_way ways[] = {
		{ FILTER_NOTHING, false, NAN, NAN },	 { FILTER_NOTHING, true, NAN, NAN },
		{ FILTER_AT_INTERRUPT, true, NAN, NAN }, { FILTER_AT_SWITCH, false, NAN, NAN },
		{ FILTER_AT_SWITCH, true, NAN, NAN },
	};
	struct finding *finding = findings_live(findings, KERNEL_INSTRUCTIONS);
	if (!finding)
		finding = findings_live(findings, QUANTITY_PAGE_FAULTS);
	if (!finding)
		return NULL;
	struct workload work = plan_workload(&setup->env, finding->event,
					     findings_live(findings, QUANTITY_CYCLES));
	pid_t self = getpid(), noisy = fork();
	if (noisy < 0)
		return error_os(errno, "cannot start a noisy process");
	if (noisy == 0)
		make_noise(self);
	// A way that is refused keeps its NAN.
	for (size_t i = 0; i < LENGTH(ways); i++)
		error_free(collect(&work, vec_push(&finding->collections, ways[i])));
	kill(noisy, SIGKILL);
	TEMP_FAILURE_RETRY(waitpid(noisy, NULL, 0));
	return NULL;
}
