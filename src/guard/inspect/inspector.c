#include "guard/inspect/inspector.h"

#include "guard/request/kept.h"

#include <errno.h>

#define FIRST_PERIOD_NS (200 * NS_PER_US)
#define SEARCHES_PER_S 2.0
#define SEARCHES_BURST 8.0
enum { MOST_SAMPLERS = 16 }; // Their rings are locked in memory.

bool unit_read_request(const struct unit *unit, const struct shmem *shmem, struct kept_request *out)
{
	return !unit->is_backlog && kept_read(shmem, unit->slot, unit->tid, out) &&
	       kept_is_for_unit(out, unit->start_ticks, unit->slot->backlog_ticks,
				unit->slot->unit_count) &&
	       (out->unit_ticks == unit->start_ticks || unit_is_running(unit));
}

void inspector_init(struct inspector *inspector, struct shmem *shmem, const struct profile *profile,
		    enum perf_access perf)
{
	inspector->shmem = shmem;
	inspector->profile = profile;
	inspector->perf = perf;
	inspector->runtimes = runtimes_new(&inspector->files);
	inspector->searches = (struct rate_limit){ SEARCHES_PER_S, SEARCHES_BURST };
	VEC_EACH(module, &profile->modules)
		file_cache_hold(&inspector->files, module->path);
}

void inspector_free(struct inspector *inspector)
{
	runtimes_free(inspector->runtimes);
	file_cache_free(&inspector->files);
	ptrace_sampler_free(&inspector->ptrace);
	counting_setup_free(&inspector->counting);
	vec_free(&inspector->io_functions.starts);
}

bool inspector_unwind(struct inspector *inspector, struct space *space, pid_t pid,
		      enum thread_since since)
{
	return runtimes_unwind_capture(inspector->runtimes, space, pid, &inspector->capture, since,
				       &inspector->stack);
}

struct perf_sampler *inspector_open_sampler(struct inspector *inspector, pid_t tid)
{
	errno = 0;
	struct perf_sampler *sampler = inspector->open_samplers < MOST_SAMPLERS
					       ? perf_open(tid, inspector->perf, FIRST_PERIOD_NS)
					       : NULL;
	inspector->open_samplers += sampler != NULL;
	return sampler;
}

void inspector_close_sampler(struct inspector *inspector, struct perf_sampler **sampler)
{
	inspector->open_samplers -= *sampler != NULL;
	perf_close(take(sampler));
}

struct slot *inspector_find_slot(const struct inspector *inspector, pid_t tid)
{
	struct slot *slots = inspector->shmem->slots.slots;
	for (uint32_t i = 0, used = shmem_slots_used(inspector->shmem); i < used; i++)
		if (slots[i].state == SLOT_LIVE && slots[i].tid == tid)
			return &slots[i];
	return NULL;
}
