#include "counters/audit/job.h"

#include "base/clock.h"
#include "counters/audit/catalog.h"

#include <errno.h>
#include <math.h>
#include <sys/mman.h>

enum { PAGES = KERNEL_SWEEP_TURNS + 1, SLEEP_US = 200 };

struct job job_of(const struct kernel *kernel)
{
	return (struct job){ kernel->name, JOB_KERNEL, kernel - kernels, kernel->usual_turns };
}

struct job job_with_faults(uint64_t fresh_pages)
{
	struct job job = job_of(&kernel_store_sweep);
	job.name = "fresh pages";
	job.fresh_pages = fresh_pages;
	return job;
}

double job_truth(const struct job *job, int quantity)
{
	double turns = (double)job->turns;
	if (job->kind == JOB_SLEEP)
		return quantity == QUANTITY_SWITCHES ? turns : NAN;
	if (job->kind == JOB_MIGRATE)
		return quantity == QUANTITY_MIGRATIONS ? 2 * turns : NAN;
	if (quantity < KERNEL_COUNTS)
		return turns * (double)kernels[job->kernel].each_turn[quantity];
	return quantity == QUANTITY_PAGE_FAULTS ? (double)job->fresh_pages : NAN;
}

static bool move_to(int cpu)
{
	cpu_set_t cpus;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	return sched_setaffinity(0, sizeof(cpus), &cpus) == 0;
}

struct error *job_env_open(struct job_env *env)
{
	*env = (struct job_env){ .page_size = getpagesize(),
				 .cpu = sched_getcpu(),
				 .other_cpu = -1 };
	if (env->cpu < 0 ||
	    sched_getaffinity(0, sizeof(env->allowed_cpus), &env->allowed_cpus) < 0 ||
	    !move_to(env->cpu))
		return error_os(errno, "cannot keep the audit on one CPU");
	for (int cpu = 0; cpu < CPU_SETSIZE && env->other_cpu < 0; cpu++)
		if (cpu != env->cpu && CPU_ISSET(cpu, &env->allowed_cpus))
			env->other_cpu = cpu;

	size_t size = PAGES * env->page_size;
	char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	if (memory == MAP_FAILED)
		return error_os(errno, "cannot get memory for the audit");
	// A huge page would spare faults, and after a fork each page would fault once more.
	madvise(memory, size, MADV_NOHUGEPAGE);
	madvise(memory, size, MADV_DONTFORK);
	kernel_store_sweep.run(PAGES, memory, env->page_size);
	env->memory = memory;
	return NULL;
}

void job_env_close(struct job_env *env)
{
	if (env->memory)
		munmap(env->memory, PAGES * env->page_size);
	if (CPU_COUNT(&env->allowed_cpus))
		sched_setaffinity(0, sizeof(env->allowed_cpus), &env->allowed_cpus);
}

void job_prepare(const struct job *job, const struct job_env *env)
{
	// The first page belongs to the extra turn.
	if (job->fresh_pages)
		madvise(env->memory + env->page_size, job->fresh_pages * env->page_size,
			MADV_DONTNEED);
	if (job->is_cold)
		kernel_evict(PAGES, env->memory, env->page_size);
}

void job_run(const struct job *job, const struct job_env *env, uint64_t turns)
{
	if (job->kind == JOB_KERNEL) {
		size_t stride = job->stays_on_one_page ? 0 : env->page_size;
		kernels[job->kernel].run(turns + 1, env->memory, stride);
		return;
	}
	for (uint64_t turn = 0; turn < turns; turn++) {
		if (job->kind == JOB_SLEEP)
			usleep(SLEEP_US);
		else if (move_to(env->other_cpu))
			move_to(env->cpu);
	}
}

void job_repeat(const struct job *job, const struct job_env *env, uint64_t times)
{
	for (uint64_t i = 0; i < times; i++) {
		job_prepare(job, env);
		job_run(job, env, job->turns);
	}
}

uint64_t job_times_to_fill(const struct job *job, const struct job_env *env, int64_t ns)
{
	int64_t least_ns = INT64_MAX;
	for (int i = 0; i < 3; i++) {
		int64_t start_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID);
		job_repeat(job, env, 1);
		int64_t took_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
		least_ns = MIN(least_ns, took_ns);
	}
	return ns / MAX(least_ns, 10 * NS_PER_US) + 1;
}
