// What all inspections share.
#pragma once
#include "base/rate_limit.h"
#include "binary/runtime/runtime.h"
#include "guard/inspect/counting.h"
#include "guard/inspect/files.h"
#include "guard/inspect/perf.h"
#include "guard/inspect/ptrace.h"
#include "guard/inspect/waker.h"
#include "guard/link/shmem.h"
#include "model/profile/profile.h"

struct inspector {
	struct shmem *shmem;
	const struct profile *profile;
	struct file_cache files;
	struct runtimes *runtimes;
	enum perf_access perf;
	bool names_peers;
	unsigned open_samplers;
	struct counting_setup counting;
	struct ptrace_sampler ptrace;
	struct waker_setup wakers;
	struct rate_limit searches; // For a holder, of the kinds that take milliseconds.
	struct io_functions io_functions;
	struct capture capture;
	struct stack stack;
};

// A unit; or a backlog, which is inspected as if it were one long unit.
struct unit {
	pid_t pid, tid;
	struct slot *slot;
	const struct slot_stats *stats;
	uint64_t start_ticks;
	int64_t start_ns;
	uint32_t loop;
	bool is_backlog;
};

// False too for a backlog that is paused.
static inline bool unit_is_running(const struct unit *unit)
{
	uint64_t start_ticks = unit->slot->start_ticks;
	return unit->is_backlog ? start_ticks && unit->start_ticks == unit->slot->backlog_ticks
				: unit->start_ticks == start_ticks;
}

// False if it serves none that we can see. The thread must be ours.
bool unit_read_request(const struct unit *unit, const struct shmem *shmem,
		       struct kept_request *out);

// Borrows its arguments.
void inspector_init(struct inspector *inspector, struct shmem *shmem, const struct profile *profile,
		    enum perf_access perf);
void inspector_free(struct inspector *inspector);

// From its capture to its stack. False if that lacks its script's frames.
bool inspector_unwind(struct inspector *inspector, struct space *space, pid_t pid,
		      enum thread_since since);
// NULL, with errno 0, while too many are open.
struct perf_sampler *inspector_open_sampler(struct inspector *inspector, pid_t tid);
void inspector_close_sampler(struct inspector *inspector, struct perf_sampler **sampler);
struct slot *inspector_find_slot(const struct inspector *inspector, pid_t tid); // Or NULL.
