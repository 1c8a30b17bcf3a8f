#include "counters/audit/catalog.h"
#include "counters/audit/trials.h"

#include <math.h>

enum { ROUNDS = 9, FRESH_PAGES = 512, SLEEPS = 5, MIGRATIONS = 3 };

typedef VEC(struct job) job_vec;

static job_vec list_jobs(const struct audit_setup *setup)
{
	job_vec jobs = { 0 };
	for (const struct kernel *kernel = kernels; kernel < kernels_end; kernel++) {
		struct job *job = vec_push(&jobs, job_of(kernel));
		bool is_sweep = kernel == &kernel_load_sweep || kernel == &kernel_store_sweep;
		// The simulated caches ignore eviction, and a sweep overflows them anyway.
		job->is_cold = is_sweep && !setup->simulation;
	}
	vec_push(&jobs, job_with_faults(FRESH_PAGES));
	if (setup->simulation)
		return jobs;
	vec_push(&jobs, { "naps", JOB_SLEEP, .turns = SLEEPS });
	if (setup->env.other_cpu >= 0)
		vec_push(&jobs, { "hops", JOB_MIGRATE, .turns = MIGRATIONS });
	return jobs;
}

static void add_answer(struct finding *finding, const struct job *job,
		       struct job_result *const *rounds, size_t place)
{
	double counts[ROUNDS];
	size_t runs = 0;
	// Measuring may cost less than it did alone, so an event that is idle can go below zero.
	for (int round = 0; round < ROUNDS; round++)
		if (!isnan(rounds[round][place].count))
			counts[runs++] = fmax(rounds[round][place].count, 0);
	if (runs)
		vec_push(&finding->answers,
			 { *job, job_truth(job, catalog_quantity(finding->event)),
			   distribution_of(counts, runs) });
}

static const char *why_untried(const char *event)
{
	if (catalog_quantity(event) == QUANTITY_MIGRATIONS)
		return "it cannot be tried with only one CPU";
	return "the machine is too busy to try it";
}

struct error *trial_answers(const struct audit_setup *setup, finding_vec *findings)
{
	AUTO_VEC job_vec jobs = list_jobs(setup);
	struct job_result *rounds[ROUNDS] = { 0 };
	struct error *err = NULL;
	for (int round = 0; !err && round < ROUNDS; round++)
		err = measure_jobs(setup, findings, jobs.items, jobs.count, &rounds[round]);
	for (size_t i = 0; !err && i < findings->count; i++) {
		struct finding *finding = &findings->items[i];
		for (size_t job = 0; !finding->refusal && job < jobs.count; job++)
			add_answer(finding, &jobs.items[job], rounds, i * jobs.count + job);
		if (!finding->refusal && !finding->answers.count)
			finding->refusal = xstrdup(why_untried(finding->event));
	}
	for (int round = 0; round < ROUNDS; round++)
		free(rounds[round]);
	return err;
}
