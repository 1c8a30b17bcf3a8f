#include "counters/audit/trials.h"
#include "pmu/group.h"

#include <math.h>
#include <sys/prctl.h>

enum { COPIES = 24, PHASES = 10 };

#define PHASE_NS (23 * NS_PER_MS) // Several turns of the counters, and out of step with them.

// Two jobs take turns. Scaling assumes that they count at one rate.
static struct error *measure(const struct job_env *env, const struct event *event,
			     const struct job jobs[2], struct multiplexing *out)
{
	uint64_t repeats[] = { job_times_to_fill(&jobs[0], env, PHASE_NS),
			       job_times_to_fill(&jobs[1], env, PHASE_NS) };
	struct group *copies[COPIES] = { 0 };
	struct error *err = NULL;
	for (int i = 0; !err && i < COPIES; i++)
		err = group_open(event, 1, THIS_THREAD, &copies[i]);
	double truth = 0;
	// One call starts all of our events, so that each has the same work to count.
	prctl(PR_TASK_PERF_EVENTS_ENABLE, 0L, 0L, 0L, 0L);
	for (int phase = 0; !err && phase < PHASES; phase++) {
		job_repeat(&jobs[phase % 2], env, repeats[phase % 2]);
		truth += (double)repeats[phase % 2] *
			 job_truth(&jobs[phase % 2], KERNEL_INSTRUCTIONS);
	}
	prctl(PR_TASK_PERF_EVENTS_DISABLE, 0L, 0L, 0L, 0L);

	AUTO_BLOCK struct count_block block = count_block_new();
	for (int i = 0; i < COPIES; i++) {
		if (!err)
			err = group_count(copies[i], &block);
		group_free(copies[i]);
	}
	VEC_EACH(count, &block.counts) {
		// A copy that never ran has missed everything.
		double error = isnan(count->value) ? 1 : fabs(count->value / truth - 1);
		out->running_share += count->running_share / COPIES;
		out->mean_error += error / COPIES;
		out->worst_error = fmax(out->worst_error, error);
	}
	return err;
}

struct error *trial_multiplexing(const struct audit_setup *setup, finding_vec *findings)
{
	struct finding *finding = findings_live(findings, KERNEL_INSTRUCTIONS);
	if (!finding)
		return NULL;
	const struct job steady[] = { job_of(&kernel_arithmetic), job_of(&kernel_arithmetic) };
	const struct job phased[] = { job_of(&kernel_arithmetic), job_of(&kernel_system_calls) };
	AUTO_EVENTS event_vec events = { 0 };
	struct error *err = measure_parse_events(finding->event, &events);
	if (!err)
		err = measure(&setup->env, events.items, steady,
			      vec_push(&finding->multiplexings, { "steady", COPIES }));
	if (!err)
		err = measure(&setup->env, events.items, phased,
			      vec_push(&finding->multiplexings, { "phased", COPIES }));
	return err;
}
