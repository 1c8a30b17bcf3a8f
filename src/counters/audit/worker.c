#include "counters/audit/worker.h"

#include "base/file.h"
#include "counters/audit/metered.h"
#include "pmu/simulation.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/stat.h>

static struct error *map_batch(int fd, struct batch **out)
{
	struct stat file;
	if (fstat(fd, &file) < 0 || file.st_size != sizeof(**out))
		return error_new("descriptor %d holds no jobs", fd);
	void *memory = mmap(NULL, sizeof(**out), PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (memory == MAP_FAILED)
		return error_os(errno, "cannot share the audit's jobs");
	*out = memory;
	return NULL;
}

struct error *batch_new(const struct job *jobs, size_t job_count, struct batch **out)
{
	if (job_count > MOST_BATCH_JOBS)
		return error_new("a worker takes at most %d jobs", MOST_BATCH_JOBS);
	AUTO_FD int fd = memfd_create("perfguard-audit", 0); // The worker inherits it.
	if (fd < 0 || ftruncate(fd, sizeof(**out)) < 0)
		return error_os(errno, "cannot share the audit's jobs");
	struct error *err = map_batch(fd, out);
	if (err)
		return err;
	(*out)->fd = take_fd(&fd);
	(*out)->job_count = job_count;
	memcpy((*out)->jobs, jobs, job_count * sizeof(*jobs));
	return NULL;
}

void batch_free(struct batch *batch)
{
	close(batch->fd);
	munmap(batch, sizeof(*batch));
}

struct error *worker_run(struct batch *batch, struct meter_request request)
{
	AUTO_FREE char *self = file_read_link("/proc/self/exe");
	if (!self)
		return error_os(errno, "cannot find perfguard's own file");
	AUTO_FREE char *option = xasprintf("--" WORKER_OPTION "=%d", batch->fd);
	request.command = (char *[]){ self, "audit", option, NULL };
	AUTO_METERED struct metered worker = { 0 };
	AUTO_BLOCK struct count_block totals = count_block_new();
	bool has_ended;
	struct error *err = metered_start(&request, &worker);
	if (!err)
		err = metered_wait(&worker, -1, &totals, &has_ended);
	if (err)
		return err;
	batch->total = totals.counts.items->value;
	batch->precision = meter_sampling_mode(worker.meter).precision;
	return NULL;
}

// Every run must take the same path between its two readings, so there is one copy of this.
__attribute__((noinline)) static bool count_run(const struct job *job, const struct job_env *env,
						uint64_t turns, int64_t *counts)
{
	uint64_t before[SIM_EVENT_COUNT] = { 0 }, after[SIM_EVENT_COUNT] = { 0 };
	bool is_simulated = simulation_read_own(before);
	job_run(job, env, turns);
	is_simulated &= simulation_read_own(after);
	for (int event = 0; event < SIM_EVENT_COUNT; event++)
		counts[event] = (int64_t)(after[event] - before[event]);
	return is_simulated;
}

static bool count_job(const struct job *job, const struct job_env *env, int64_t *counts)
{
	int64_t overheads[OVERHEAD_RUNS][SIM_EVENT_COUNT];
	for (int i = 0; i < OVERHEAD_RUNS; i++)
		count_run(job, env, 0, overheads[i]);
	job_prepare(job, env);
	bool is_simulated = count_run(job, env, job->turns, counts);
	for (int event = 0; event < SIM_EVENT_COUNT; event++) {
		int64_t least = INT64_MAX;
		for (int i = 0; i < OVERHEAD_RUNS; i++)
			least = MIN(least, overheads[i][event]);
		counts[event] -= least;
	}
	return is_simulated;
}

struct error *worker_serve(int fd)
{
	AUTO(batch_free) struct batch *batch = NULL;
	AUTO_JOB_ENV struct job_env env = { 0 };
	struct error *err = map_batch(fd, &batch) ?: job_env_open(&env);
	if (err || !batch)
		return err;
	batch->sled_address = (uintptr_t)kernel_sled.run;
	job_repeat(batch->jobs, &env, batch->repeats);
	for (size_t i = 0; !batch->repeats && i < batch->job_count; i++)
		if (!count_job(&batch->jobs[i], &env, batch->counts[i]))
			return error_new("the simulated PMU does not answer");
	return NULL;
}
