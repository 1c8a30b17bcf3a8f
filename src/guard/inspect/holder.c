#include "guard/inspect/holder.h"

#include "base/clock.h"
#include "base/file.h"
#include "guard/inspect/far_end.h"
#include "guard/link/namespace.h"
#include "guard/link/ticks.h"
#include "guard/request/kept.h"

#include <sys/syscall.h>

#define SHORTEST_WAKE_NS (2 * NS_PER_MS)
enum {
	MOST_TRIES = 4, // A lock may be between owners.
	LONGEST_CHAIN = 8,
	LEAST_WAKE_DIVISOR = 10, // A wait that was less of the blocked time does not explain it.
};

void holder_search_restart(struct holder_search *search, struct inspector *inspector)
{
	inspector_close_sampler(inspector, &search->sampler);
	holder_clear(&search->owner);
	free(take(&search->address));
	search->since_ns = clock_now_ns();
	search->steps = 0;
	search->own_tid = search->lead = 0;
	search->has_searched = search->has_captured = search->needs_root = false;
}

void holder_search_free(struct holder_search *search, struct inspector *inspector)
{
	holder_search_restart(search, inspector);
	waker_close(&inspector->wakers, search->watch);
	holder_clear(&search->waker);
}

static char *name_of(pid_t pid, pid_t tid)
{
	struct proc_stat stat;
	return proc_read_stat(pid, tid, &stat) ? xstrdup(stat.name) : NULL;
}

// A thread that has ended a wait may have gone on to its next request since.
static void add_request(const struct inspector *inspector, const struct slot *slot, int64_t seen_ns,
			struct holder *holder)
{
	struct shmem *shmem = inspector->shmem;
	uint64_t since_ticks =
		(uint64_t)((double)MAX(clock_now_ns() - seen_ns, 0) * shmem->ticks_per_ns);
	uint64_t seen_ticks = ticks_now(shmem->board) - since_ticks;
	struct kept_request kept;
	int fd = slot->request_fd;
	if (kept_read(shmem, slot, holder->tid, &kept)) {
		if (kept.read_ticks > seen_ticks)
			return;
		holder->request = kept_parse(shmem, &kept);
		fd = kept.fd;
	}
	if (inspector->names_peers)
		holder->peer = file_read_link("/proc/%d/fd/%d", holder->pid, fd);
}

// Takes the evidence.
static struct holder describe(const struct inspector *inspector, pid_t pid, pid_t tid,
			      int64_t seen_ns, char *evidence)
{
	struct holder holder = { pid,
				 tid,
				 .evidence = evidence,
				 .time_ns = clock_unix_ns(seen_ns),
				 .leaf = NO_FRAME,
				 .culprit = NO_FRAME };
	const struct slot *slot = inspector_find_slot(inspector, tid);
	// First, since its process may be about to exit.
	if (slot && !shmem_is_foreign(inspector->shmem, pid, tid))
		add_request(inspector, slot, seen_ns, &holder);
	holder.program = name_of(pid, pid);
	holder.thread = name_of(pid, tid);
	return holder;
}

static struct space *read_space(struct inspector *inspector, pid_t pid)
{
	AUTO_MAPS maps_vec maps = maps_read(pid);
	return maps.count ? space_from_maps(&inspector->files, pid, &maps) : NULL;
}

static int32_t add_owners_stack(struct inspector *inspector, pid_t pid, enum thread_since since,
				struct samples *samples)
{
	struct space *space = read_space(inspector, pid);
	if (!space)
		return NO_FRAME;
	inspector_unwind(inspector, space, pid, since);
	space_free(space);
	return samples_add(samples, &inspector->stack, SAMPLE_WAITING, 0);
}

// A waker may have exited since. If it was a fork of the waiter's program, their code lay at the
// same addresses; and if not, its stack will not unwind to the end.
static int32_t add_wakers_stack(struct inspector *inspector, pid_t pid, pid_t waiter,
				struct samples *samples)
{
	const struct capture *capture = &inspector->capture;
	struct space *own = read_space(inspector, pid),
		     *space = own ?: read_space(inspector, waiter);
	if (!space)
		return NO_FRAME;
	struct runtime_sample sample = {
		own ? pid : 0,	    capture->tid,
		capture->time_ns,   THREAD_HAS_MOVED_ON,
		capture->registers, { .copy = capture->stack, .copy_size = capture->stack_size },
	};
	runtimes_unwind(inspector->runtimes, space, &sample, &inspector->stack);
	bool is_sure = own || inspector->stack.is_whole;
	space_free(space);
	return is_sure ? samples_add(samples, &inspector->stack, SAMPLE_WAITING, 0) : NO_FRAME;
}

static bool capture_owner(struct holder_search *search, struct inspector *inspector,
			  enum thread_since *since)
{
	pid_t pid = search->owner.pid, tid = search->owner.tid;
	struct thread_snapshot snapshot;
	int64_t weight_ns;
	*since = THREAD_RUNS_ON;
	if (search->sampler && perf_next(search->sampler, &inspector->capture, &weight_ns))
		return true;
	if (!thread_take_snapshot(pid, tid, &snapshot))
		return false;
	if (snapshot.state != CAUSE_ON_CPU) {
		*since = THREAD_IS_STILL;
		return thread_capture(pid, tid, &snapshot, &inspector->capture);
	}
	if (inspector->perf != PERF_REFUSED) {
		search->sampler = search->sampler ?: inspector_open_sampler(inspector, tid);
		return false;
	}
	// A ptrace stop needs the handshake in a slot, which this thread may not have.
	struct slot *slot = inspector_find_slot(inspector, tid);
	return slot && inspector->shmem->board->stops_by_ptrace &&
	       ptrace_capture(&inspector->ptrace, pid, tid, slot, &inspector->capture) == 0;
}

// The kernel names a process. If that has one thread, we know which.
static struct owner with_only_thread(struct owner owner)
{
	if (owner.pid && !owner.tid && proc_status_number(owner.pid, "Threads", 10) == 1)
		owner.tid = owner.pid;
	return owner;
}

static struct owner find_next_owner(struct inspector *inspector, struct owner owner)
{
	struct thread_snapshot snapshot;
	if (!owner.tid || !thread_take_snapshot(owner.pid, owner.tid, &snapshot))
		return (struct owner){ 0 };
	if (locks_waits_for_file(&snapshot) &&
	    rate_limit_take(&inspector->searches, clock_now_ns(), 1))
		return with_only_thread(locks_find_file_owner(owner.pid, &snapshot));
	return locks_find_owner(owner.pid, &snapshot);
}

// An owner that waits for a lock in turn only passes the delay on.
static struct holder follow_chain(struct inspector *inspector, pid_t waiter, struct owner owner)
{
	AUTO_VEC u32_vec passed = { 0 };
	vec_push(&passed, waiter);
	AUTO_FREE char *story = xstrdup(owner.how);
	bool is_deadlock = owner.tid == waiter;
	while (!is_deadlock && passed.count < LONGEST_CHAIN) {
		struct owner next = find_next_owner(inspector, owner);
		vec_push(&passed, owner.tid);
		u32_vec_make_set(&passed);
		is_deadlock = next.tid && u32_set_has(&passed, next.tid);
		if (!next.pid || is_deadlock)
			break;
		AUTO_FREE char *rest = story;
		story = xasprintf("%s that thread %d waits for, which %s", next.how, owner.tid,
				  rest);
		owner = next;
	}
	return describe(inspector, owner.pid, owner.tid, clock_now_ns(),
			xasprintf("it %s%s", story, is_deadlock ? ", and is in a deadlock" : ""));
}

static struct owner search_machine(struct holder_search *search, const struct waiter *waiter)
{
	const struct waited_file *file = waiter->file;
	if (locks_waits_for_file(waiter->snapshot))
		return locks_find_file_owner(waiter->pid, waiter->snapshot);
	if (!file->link || !file->is_sure)
		return (struct owner){ 0 };
	return far_end_find(waiter->pid, file->fd, file->link, &search->address);
}

// Only these tell nothing of what they wait for.
static bool needs_waker(const struct waiter *waiter)
{
	static const long semaphores[] = { SYS_semop, SYS_semtimedop };
	return thread_is_blocked_in(waiter->snapshot, semaphores, LENGTH(semaphores)) ||
	       (thread_looks_idle(waiter->snapshot) && !waiter->file->is_sure);
}

static struct owner search_further(struct holder_search *search, struct inspector *inspector,
				   const struct waiter *waiter)
{
	search->has_searched = true;
	struct owner owner = with_only_thread(search_machine(search, waiter));
	if (!inspector->names_peers)
		free(take(&search->address));
	if (owner.tid || (!owner.pid && !needs_waker(waiter)))
		return owner;
	search->needs_root =
		inspector->perf != PERF_WITH_KERNEL || !waker_is_allowed(&inspector->wakers);
	search->watched = waiter->tid;
	if (!search->needs_root && !search->watch)
		search->watch = waker_open(&inspector->wakers, waiter->tid);
	return owner;
}

static bool is_worth_searching(const struct holder_search *search, struct inspector *inspector,
			       const struct waiter *waiter)
{
	int64_t now_ns = clock_now_ns(), waited_ns = now_ns - search->since_ns;
	return !search->has_searched && waited_ns >= SEARCH_AFTER_NS &&
	       (waiter->file->is_sure || needs_waker(waiter)) &&
	       rate_limit_take(&inspector->searches, now_ns, 1);
}

// A global lock passes from thread to thread while one waits, so a majority vote decides.
static void vote_for_owner(struct holder_search *search, struct inspector *inspector,
			   const struct waiter *waiter)
{
	const struct runtime_wait *wait = waiter->runtime;
	if (!wait->holder)
		return;
	search->lead += wait->holder == search->own_tid ? 1 : -1;
	if (search->lead > 0)
		return;
	holder_search_restart(search, inspector);
	search->own_tid = wait->holder;
	search->lead = 1;
	pid_t tid = namespace_find_thread(waiter->pid, wait->holder);
	if (tid)
		search->owner = describe(inspector, waiter->pid, tid, clock_now_ns(),
					 xasprintf("it %s", wait->how));
}

void holder_search_step(struct holder_search *search, struct inspector *inspector,
			const struct waiter *waiter, struct samples *samples)
{
	if (waiter->runtime && waiter->runtime->how) {
		vote_for_owner(search, inspector, waiter);
	} else if (!search->owner.pid) {
		struct owner owner = { 0 };
		if (search->steps++ < MOST_TRIES)
			owner = locks_find_owner(waiter->pid, waiter->snapshot);
		if (!owner.pid && is_worth_searching(search, inspector, waiter))
			owner = search_further(search, inspector, waiter);
		if (!owner.pid)
			return;
		search->owner = follow_chain(inspector, waiter->tid, owner);
	}
	enum thread_since since;
	if (search->owner.tid && !search->has_captured &&
	    capture_owner(search, inspector, &since)) {
		search->has_captured = true;
		search->owner.leaf = add_owners_stack(inspector, search->owner.pid, since, samples);
		inspector_close_sampler(inspector, &search->sampler);
	}
}

void holder_search_collect(struct holder_search *search, struct inspector *inspector,
			   struct samples *samples, int64_t end_ns)
{
	const struct capture *capture = &inspector->capture;
	for (struct wakeup wakeup;
	     search->watch && waker_next(search->watch, &wakeup, &inspector->capture);) {
		if (capture->time_ns > end_ns ||
		    wakeup.waited_ns < MAX(search->waker_waited_ns, SHORTEST_WAKE_NS))
			continue;
		holder_clear(&search->waker);
		search->waker = describe(inspector, wakeup.pid, capture->tid, capture->time_ns,
					 xstrdup("it ended the wait"));
		search->waker.leaf =
			add_wakers_stack(inspector, wakeup.pid, search->watched, samples);
		search->waker_waited_ns = wakeup.waited_ns;
	}
}

void holder_search_report(const struct holder_search *search, struct incident *incident)
{
	const struct holder *owner = &search->owner, *waker = &search->waker;
	bool has_waker =
		waker->pid &&
		search->waker_waited_ns >= incident->split_ns[CAUSE_BLOCKED] / LEAST_WAKE_DIVISOR;
	if (has_waker && !owner->tid && owner->pid == waker->pid) {
		incident->holder = holder_copy(waker);
		free(incident->holder.evidence);
		incident->holder.evidence =
			xasprintf("%s, and this thread ended the wait", owner->evidence);
	} else if (owner->pid || has_waker) {
		incident->holder = holder_copy(owner->pid ? owner : waker);
	} else if (search->needs_root) {
		incident->no_holder =
			xstrdup("only root on the host can see which thread ends such a wait");
	}
}
