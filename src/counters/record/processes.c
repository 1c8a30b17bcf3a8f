#include "counters/record/processes.h"

#include "base/proc.h"

#include <search.h>

struct sampled_process {
	pid_t pid; // First, so that a pid serves as the key.
	struct space *space;
	u32_vec threads; // Those that we have heard of.
};

static int compare_pids(const void *left, const void *right)
{
	return COMPARE(*(const pid_t *)left, *(const pid_t *)right);
}

static void process_free(void *pointer)
{
	struct sampled_process *process = pointer;
	space_free(process->space);
	vec_free(&process->threads);
	free(process);
}

void processes_free(struct processes *all)
{
	tdestroy(all->by_pid, process_free);
	file_cache_free(&all->files);
}

static struct sampled_process *find(struct processes *all, pid_t pid)
{
	struct sampled_process **found = tfind(&pid, &all->by_pid, compare_pids);
	return found ? *found : NULL;
}

static struct sampled_process *find_or_add(struct processes *all, pid_t pid)
{
	struct sampled_process *process = find(all, pid);
	if (process)
		return process;
	process = xcalloc(1, sizeof(*process));
	process->pid = pid;
	process->space = space_new(&all->files, all->is_live ? pid : 0);
	if (!tsearch(process, &all->by_pid, compare_pids))
		abort(); // Out of memory.
	return process;
}

struct space *processes_space(struct processes *all, pid_t pid)
{
	return find_or_add(all, pid)->space;
}

static void restart(struct sampled_process *process, struct space *space)
{
	space_free(process->space);
	process->space = space;
	process->threads.count = 0;
	vec_push(&process->threads, process->pid);
}

void processes_fork(struct processes *all, pid_t parent, pid_t pid, pid_t tid)
{
	if (pid != tid || parent == pid)
		processes_add_thread(all, pid, tid);
	else
		restart(find_or_add(all, pid),
			space_fork(processes_space(all, parent), all->is_live ? pid : 0));
}

void processes_exec(struct processes *all, pid_t pid)
{
	restart(find_or_add(all, pid), space_new(&all->files, all->is_live ? pid : 0));
}

void processes_add_thread(struct processes *all, pid_t pid, pid_t tid)
{
	struct sampled_process *process = find_or_add(all, pid);
	VEC_EACH(thread, &process->threads)
		if (*thread == (uint32_t)tid)
			return;
	vec_push(&process->threads, tid);
}

static void forget_if_ended(struct processes *all, pid_t pid)
{
	struct sampled_process *process = find(all, pid);
	// Threads that were there before the sampling began may never have been announced.
	if (!process || process->threads.count || (all->is_live && proc_is_alive(pid, pid)))
		return;
	tdelete(process, &all->by_pid, compare_pids);
	process_free(process);
}

void processes_end_thread(struct processes *all, pid_t pid, pid_t tid)
{
	struct sampled_process *process = find(all, pid);
	if (!process)
		return;
	VEC_EACH(thread, &process->threads)
		if (*thread == (uint32_t)tid)
			*thread = process->threads.items[--process->threads.count];
	if (process->threads.count)
		return;
	pid_t *place = &all->ended[all->ended_count++ % LENGTH(all->ended)];
	if (*place && *place != pid)
		forget_if_ended(all, *place);
	*place = pid;
}
