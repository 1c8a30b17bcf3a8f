#include "counters/audit/catalog.h"
#include "counters/audit/trials.h"
#include "pmu/simulation.h"

#include <math.h>

enum {
	LEVELS = 12, // Of each disturbance.
	FAULTS_EACH_LEVEL = 128,
	CALLS_EACH_LEVEL = 100,
	LEAST_SIMULATED_STEP = 100000, // In instructions, from one level to the next.
	MOST_SIMULATED_STEP = 4000000,
};

#define TIMED_NS (10 * NS_PER_MS)

// The kernel's timer can interrupt the same work more often. The simulated one keeps its own pace,
// so there the work grows instead.
static struct job job_with_interrupts(const struct simulation *simulation, struct job job,
				      uint64_t level)
{
	if (simulation) {
		uint64_t period = simulation->interrupt_period ?: DEFAULT_INTERRUPT_PERIOD;
		uint64_t step = MIN(MAX(period, LEAST_SIMULATED_STEP), MOST_SIMULATED_STEP);
		job.turns = level * step / kernel_arithmetic.each_turn[KERNEL_INSTRUCTIONS];
	} else {
		job.timer_period_ns = NS_PER_MS / level;
	}
	return job;
}

static void list_jobs(const struct audit_setup *setup, struct job jobs[DISTURBANCES][LEVELS])
{
	struct job timed = job_of(&kernel_arithmetic);
	timed.turns *= job_times_to_fill(&timed, &setup->env, TIMED_NS);
	for (uint64_t i = 0; i < LEVELS; i++) {
		// Out of order, so that a drift over time does not pass for a slope.
		uint64_t level = i * 5 % LEVELS + 1;
		jobs[BY_INTERRUPT][i] = job_with_interrupts(setup->simulation, timed, level);
		jobs[BY_PAGE_FAULT][i] = job_with_faults(level * FAULTS_EACH_LEVEL);
		jobs[BY_SYSTEM_CALL][i] = job_of(&kernel_system_calls);
		jobs[BY_SYSTEM_CALL][i].turns = level * CALLS_EACH_LEVEL;
	}
}

static double disturbances_in(const struct job *job, const struct job_result *result,
			      enum disturbance cause)
{
	if (cause == BY_INTERRUPT)
		return result->interrupts;
	return job_truth(job, cause == BY_PAGE_FAULT ? QUANTITY_PAGE_FAULTS : KERNEL_SYSTEM_CALLS);
}

static void fit(struct finding *finding, enum disturbance cause, const struct job *jobs,
		const struct job_result *results)
{
	int quantity = catalog_quantity(finding->event);
	const struct correction *by_interrupt = &finding->corrections[BY_INTERRUPT];
	bool has_truth = !isnan(job_truth(jobs, quantity));
	// More calls take more turns, whose own cost in cycles could not be told from theirs.
	if (cause == BY_SYSTEM_CALL && !has_truth && finding->source != SOURCE_SIMULATED)
		return;
	double disturbances[LEVELS], errors[LEVELS];
	for (int i = 0; i < LEVELS; i++) {
		disturbances[i] = disturbances_in(&jobs[i], &results[i], cause);
		errors[i] = results[i].count - (has_truth ? job_truth(&jobs[i], quantity) : 0);
		if (by_interrupt->is_kept && !isnan(results[i].interrupts))
			errors[i] -= by_interrupt->each * results[i].interrupts;
		if (isnan(disturbances[i] + errors[i]))
			return;
	}
	finding->corrections[cause] = correction_fit(disturbances, errors, LEVELS);
	// Without a truth, a slope may be a real cost in cycles or misses, which nothing should
	// hide. The simulator's models have no such costs here, but wander by a count or two.
	struct correction *correction = &finding->corrections[cause];
	if (!has_truth)
		correction->is_kept &=
			finding->source == SOURCE_SIMULATED && correction->each > 0.5;
}

struct error *trial_overcount(const struct audit_setup *setup, finding_vec *findings)
{
	struct job jobs[DISTURBANCES][LEVELS];
	list_jobs(setup, jobs);
	AUTO_FREE struct job_result *results = NULL;
	struct error *err = measure_jobs(setup, findings, (struct job *)jobs,
					 (size_t)DISTURBANCES * LEVELS, &results);
	// Interrupts come first, since they also fall into the other jobs.
	static const enum disturbance causes[] = { BY_INTERRUPT, BY_PAGE_FAULT, BY_SYSTEM_CALL };
	for (size_t i = 0; !err && i < findings->count; i++) {
		struct finding *finding = &findings->items[i];
		int quantity = catalog_quantity(finding->event);
		if (!finding_is_live(finding) || quantity == QUANTITY_INTERRUPTS ||
		    quantity == QUANTITY_TIME)
			continue;
		for (size_t j = 0; j < LENGTH(causes); j++)
			fit(finding, causes[j], jobs[causes[j]],
			    &results[(i * DISTURBANCES + causes[j]) * LEVELS]);
	}
	return err;
}
