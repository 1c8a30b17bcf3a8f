#include "guard/enter/attach/threads.h"

#include "base/clock.h"
#include "base/proc.h"
#include "base/text.h"
#include "guard/inspect/thread.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/stat.h>
#include <sys/syscall.h>

// A thread that gets no CPU cannot stop, and the others must not wait for it for long.
#define STOP_NS (8 * NS_PER_MS)
#define OVERDUE_STOP_NS (100 * NS_PER_MS)
#define RUN_ON_NS (50 * NS_PER_MS)

enum safe_point {
	SAFE_POINT_NONE,
	SAFE_POINT_CONDITION, // It may be an allocator's own thread, so it is the last choice.
	SAFE_POINT_INPUT,
};

static enum safe_point safe_point_of(const struct target *target,
				     const struct arch_system_call *call)
{
	switch (call->number) {
	case SYS_read:
	case SYS_readv: { // The loader and the allocator read files.
		AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", target->tid, (int)call->args[0]);
		struct stat status;
		return stat(path, &status) == 0 && !S_ISREG(status.st_mode) ? SAFE_POINT_INPUT
									    : SAFE_POINT_NONE;
	}
	case SYS_recvfrom:
	case SYS_recvmsg:
		return transfer_can_be_cut(target, call) ? SAFE_POINT_NONE : SAFE_POINT_INPUT;
	case SYS_recvmmsg:
	case SYS_accept:
	case SYS_accept4:
	case SYS_poll:
	case SYS_ppoll:
	case SYS_select:
	case SYS_pselect6:
	case SYS_epoll_wait:
	case SYS_epoll_pwait:
	case SYS_epoll_pwait2:
	case SYS_io_uring_enter:
	case SYS_msgrcv:
	case SYS_mq_timedreceive:
	case SYS_pause:
	case SYS_rt_sigsuspend:
	case SYS_rt_sigtimedwait:
	case SYS_wait4:
	case SYS_waitid:
		return SAFE_POINT_INPUT;
	case SYS_nanosleep:
	case SYS_clock_nanosleep:
	case SYS_restart_syscall:
	case SYS_semop:
	case SYS_semtimedop:
	case SYS_flock:
		return SAFE_POINT_CONDITION;
	case SYS_futex: // Locks use the plain wait.
		return (call->args[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET ? SAFE_POINT_CONDITION
									     : SAFE_POINT_NONE;
	default:
		return SAFE_POINT_NONE;
	}
}

// The result is a set, and the caller's.
static u32_vec list_seized(const struct threads *threads)
{
	u32_vec held = { 0 };
	VEC_EACH(seized, &threads->seized)
		if ((*seized)->state != TRACEE_GONE)
			vec_push(&held, (*seized)->tid);
	u32_vec_make_set(&held);
	return held;
}

// The kernel's io_uring workers run none of the program.
static void add_status(const struct threads *threads, pid_t tid, status_vec *statuses)
{
	struct thread_snapshot snapshot;
	if (!thread_take_snapshot(threads->target->pid, tid, &snapshot) ||
	    text_starts_with(snapshot.stat.name, "iou-"))
		return;
	struct thread_status *thread =
		vec_push(statuses, { tid, .sp = snapshot.sp, .pc = snapshot.pc });
	thread->state = snapshot.state == CAUSE_STOPPED ? 'T' : snapshot.stat.state;
	thread->call.number = snapshot.has_registers ? snapshot.call : -1;
	memcpy(thread->call.args, snapshot.arguments, sizeof(snapshot.arguments));
	thread->sleep = timeout_observe(threads->target, tid, &thread->call);
}

static status_vec list_unseized(const struct threads *threads)
{
	status_vec statuses = { 0 };
	AUTO_VEC u32_vec held = list_seized(threads);
	AUTO_VEC u32_vec tids = proc_list("/proc/%d/task", threads->target->pid);
	VEC_EACH(tid, &tids)
		if (!u32_set_has(&held, *tid))
			add_status(threads, (pid_t)*tid, &statuses);
	return statuses;
}

// Old frames linger in parts of the stack that were never written again. But a running handler has
// its own signal blocked, unless it asked not to; so given the thread's mask, fewer are taken.
static void add_interruptions(const struct target *target, uint64_t sp, const uint64_t *signal_mask,
			      u64_vec *positions)
{
	static uint64_t words[8192];
	ssize_t size = pread(target->memory, words, sizeof(words), (off_t)(sp / 8 * 8));
	for (size_t i = 0, count = MAX(size, 0) / sizeof(*words); i < count; i++) {
		struct arch_interruption frame;
		if (arch_is_signal_frame(words + i, count - i, &target->gadgets, &frame) &&
		    (!signal_mask || frame.signal_mask != *signal_mask))
			vec_push(positions, frame.pc);
	}
}

void threads_scan(struct threads *threads)
{
	if (threads->scanned.count)
		return;
	threads->scanned = list_unseized(threads);
	vec_sort(&threads->scanned, compare_u64);
	VEC_EACH(thread, &threads->scanned) {
		AUTO_VEC u64_vec positions = { 0 };
		if (thread->sp)
			add_interruptions(threads->target, thread->sp, NULL, &positions);
		thread->is_in_no_handler = thread->sp && !positions.count;
	}
}

static struct error *seize(struct threads *threads, const struct thread_status *thread)
{
	pid_t tid = (pid_t)thread->tid;
	AUTO_FREE struct tracee *tracee = xcalloc(1, sizeof(*tracee));
	int code = tracee_seize(threads->target, tid, tracee);
	if (code && !proc_is_alive(threads->target->pid, tid))
		return NULL;
	if (code) {
		// One that is on its way out is refused too, and so is one that is briefly sampled.
		struct error *err = target_refusal(threads->target->pid, code);
		if (err->code == EPERM && !threads->is_overdue)
			err->code = EAGAIN;
		return err;
	}
	tracee->sleep = thread->sleep;
	timeout_confirm(threads->target, tid, &tracee->sleep);
	threads->stopped_ns = threads->stopped_ns ?: clock_now_ns();
	tracee_interrupt(tracee);
	vec_push(&threads->seized, take(&tracee));
	return NULL;
}

// A set-ID program would not get its privileges if we were still tracing as it started.
static bool is_about_to_exec(const struct tracee *tracee)
{
	long number = arch_system_call_of(&tracee->user).number;
	return tracee->state == TRACEE_ENTERING && (number == SYS_execve || number == SYS_execveat);
}

// A call that is just starting is cut off by the release itself, so it is interrupted here, where
// it can be resumed.
static bool has_stopped_cleanly(struct tracee *tracee)
{
	if (tracee_poll(tracee) && tracee->state == TRACEE_ENTERING && !is_about_to_exec(tracee)) {
		tracee_interrupt(tracee);
		tracee_step(tracee);
	}
	return tracee->state != TRACEE_RUNNING;
}

static bool await_stops(struct threads *threads, int64_t deadline_ns)
{
	for (;;) {
		bool are_stopped = true;
		VEC_EACH(seized, &threads->seized)
			are_stopped &= (*seized)->saved || has_stopped_cleanly(*seized);
		if (are_stopped || !tracee_await_any(deadline_ns))
			return are_stopped;
	}
}

static int64_t stop_timeout_ns(const struct threads *threads)
{
	return threads->is_overdue ? OVERDUE_STOP_NS : STOP_NS;
}

static bool is_at_safe_point(const struct threads *threads, const struct tracee *tracee)
{
	struct arch_system_call call = arch_system_call_of(&tracee->user);
	if (threads->needs_no_wait && threads->is_overdue)
		return !tracee->held_signal && !transfer_can_be_cut(tracee->target, &call);
	return !tracee->held_signal && safe_point_of(tracee->target, &call) != SAFE_POINT_NONE;
}

// Lets a busy thread run on, from one system call to the next, until it comes to a wait.
static void run_to_safe_point(struct threads *threads, struct tracee *tracee)
{
	int64_t deadline_ns = clock_now_ns() + RUN_ON_NS;
	while (tracee->state != TRACEE_GONE && tracee->state != TRACEE_SUSPENDED &&
	       !is_at_safe_point(threads, tracee) && !is_about_to_exec(tracee)) {
		struct arch_system_call call = arch_system_call_of(&tracee->user);
		if (transfer_can_be_cut(tracee->target, &call) || clock_now_ns() > deadline_ns)
			break;
		tracee_step(tracee);
		bool has_stopped = tracee_await(tracee, deadline_ns);
		threads->stopped_ns = clock_now_ns();
		if (!has_stopped) {
			tracee_interrupt(tracee);
			break;
		}
	}
	await_stops(threads, clock_now_ns() + stop_timeout_ns(threads));
}

enum fitness {
	UNFIT,
	FIT_BUSY_FOR_LONG, // It may never come to a wait.
	FIT_AT_CONDITION,
	FIT_BUSY,
	FIT_AT_INPUT,
};

static enum fitness fitness_of(const struct threads *threads, const struct thread_status *thread)
{
	if (thread->state == 'R')
		return threads->is_overdue ? FIT_BUSY_FOR_LONG : FIT_BUSY;
	enum safe_point safe_point = safe_point_of(threads->target, &thread->call);
	if (thread->state != 'S' || safe_point == SAFE_POINT_NONE)
		return UNFIT;
	return safe_point == SAFE_POINT_INPUT ? FIT_AT_INPUT : FIT_AT_CONDITION;
}

struct error *threads_stop_one(struct threads *threads, struct tracee **out)
{
	AUTO_VEC status_vec statuses = list_unseized(threads);
	const struct thread_status *best = NULL;
	enum fitness best_fitness = UNFIT;
	// From another start each time, since the one that was tried last may be unfit.
	for (size_t i = 0, first = (size_t)getpid(); i < statuses.count; i++) {
		const struct thread_status *thread = &statuses.items[(first + i) % statuses.count];
		enum fitness fitness = fitness_of(threads, thread);
		if (fitness > best_fitness) {
			best = thread;
			best_fitness = fitness;
		}
	}
	struct error *err = best ? seize(threads, best) : NULL;
	if (err)
		return err;
	struct tracee *tracee = threads->seized.count ? *vec_last(&threads->seized) : NULL;
	if (tracee && await_stops(threads, clock_now_ns() + stop_timeout_ns(threads)))
		run_to_safe_point(threads, tracee);
	if (!tracee || tracee->state != TRACEE_STOPPED || !is_at_safe_point(threads, tracee))
		return target_try_later("none of its threads has come to a wait");
	*out = tracee;
	return NULL;
}

static struct error *stop_listed(struct threads *threads, const status_vec *statuses,
				 int64_t wait_ns)
{
	VEC_EACH(thread, statuses)
		if (!threads->cuts_transfers && transfer_can_be_cut(threads->target, &thread->call))
			return target_try_later(
				"a thread is in a transfer that a stop would cut short");
	AUTO_VEC u32_vec held = list_seized(threads);
	VEC_EACH(thread, statuses) {
		struct error *err = u32_set_has(&held, thread->tid) ? NULL : seize(threads, thread);
		if (err)
			return err;
	}
	return await_stops(threads, clock_now_ns() + wait_ns)
		       ? NULL
		       : target_try_later("a thread does not stop");
}

struct error *threads_stop_thread(struct threads *threads, pid_t tid)
{
	AUTO_VEC status_vec one = { 0 };
	add_status(threads, tid, &one);
	return stop_listed(threads, &one, OVERDUE_STOP_NS);
}

struct error *threads_stop_all(struct threads *threads)
{
	threads_scan(threads);
	struct error *err = stop_listed(threads, &threads->scanned, stop_timeout_ns(threads));
	while (!err) { // Until none has started another meanwhile.
		AUTO_VEC status_vec statuses = list_unseized(threads);
		if (!statuses.count)
			break;
		err = stop_listed(threads, &statuses, stop_timeout_ns(threads));
	}
	return err;
}

// One that sleeps just where it did has the same callers, or at least has entered no handler.
static bool is_in_no_handler(const struct threads *threads, pid_t tid, struct arch_position at)
{
	const struct thread_status *seen = vec_find_floor(&threads->scanned, tid);
	return seen && seen->tid == (uint64_t)tid && seen->is_in_no_handler && seen->sp == at.sp &&
	       seen->pc == at.pc;
}

u64_vec threads_positions(const struct threads *threads)
{
	u64_vec positions = { 0 };
	VEC_EACH(seized, &threads->seized) {
		const struct tracee *tracee = *seized;
		if (tracee->state == TRACEE_GONE)
			continue;
		struct arch_position at =
			arch_position_of(tracee->saved ? &tracee->saved->user : &tracee->user);
		vec_push(&positions, at.pc);
		if (is_in_no_handler(threads, tracee->tid, at))
			continue;
		uint64_t mask = tracee_signal_mask(tracee);
		add_interruptions(threads->target, at.sp, threads->is_overdue ? &mask : NULL,
				  &positions);
	}
	u64_vec_make_set(&positions);
	return positions;
}

static void release_stopped(struct threads *threads)
{
	size_t kept = 0;
	VEC_EACH(seized, &threads->seized) {
		struct tracee *tracee = *seized;
		if (!tracee->saved && !has_stopped_cleanly(tracee)) {
			threads->seized.items[kept++] = tracee;
			continue;
		}
		struct transfer *transfer = transfer_resume(tracee);
		if (transfer) {
			vec_push(&threads->transfers, transfer);
		} else {
			tracee_release(tracee);
			free(tracee);
		}
	}
	threads->seized.count = kept;
}

static void advance_transfers(struct threads *threads)
{
	vec_keep_if(transfer, &threads->transfers, !transfer_advance(*transfer));
}

void threads_release(struct threads *threads)
{
	release_stopped(threads);
	int64_t pause_ns = threads->stopped_ns ? clock_now_ns() - threads->stopped_ns : 0;
	threads->longest_pause_ns = MAX(threads->longest_pause_ns, pause_ns);
	threads->stopped_ns = 0;
	vec_free(&threads->scanned);
}

void threads_free(struct threads *threads)
{
	vec_free(&threads->seized);
	vec_free(&threads->transfers);
}

// A thread that has yet to stop may still have a call cut off by our request.
bool threads_finish(struct threads *threads, int64_t deadline_ns)
{
	do {
		release_stopped(threads);
		advance_transfers(threads);
	} while ((threads->seized.count || threads->transfers.count) &&
		 tracee_await_any(deadline_ns));
	return !threads->seized.count && !threads->transfers.count;
}
