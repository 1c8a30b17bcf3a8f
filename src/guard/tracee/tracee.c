#include "guard/tracee/tracee.h"

#include "base/clock.h"
#include "base/proc.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/time.h>
#include <sys/wait.h>

#define SYSTEM_CALL_STOP (SIGTRAP | 0x80)

enum {
	ANY_CHANGE = WSTOPPED | WEXITED | WNOHANG | __WALL,
	REAP_INTERVAL_US = 20000,
};

static u32_vec seized; // But for those that have been released.

// An exec or an exit kills the other threads, even those that we hold or have just failed to
// release, and cannot finish until their tracer has reaped them.
static void reap_killed(void)
{
	VEC_EACH(tid, &seized) {
		siginfo_t change = { 0 };
		if (waitid(P_PID, *tid, &change, ANY_CHANGE | WNOWAIT) == 0 && change.si_pid &&
		    change.si_code != CLD_TRAPPED)
			waitid(P_PID, *tid, &change, ANY_CHANGE);
	}
}

static void reap_on_alarm(int number)
{
	int saved_errno = errno;
	reap_killed();
	errno = saved_errno;
}

// PTRACE_SEIZE waits for any exec in the process, which may in turn be waiting for us to reap. The
// kernel always restarts that call, so only a signal handler can do the reaping meanwhile.
static int seize_while_reaping(pid_t tid)
{
	const struct timeval interval = { .tv_usec = REAP_INTERVAL_US };
	sigset_t alarm;
	sigemptyset(&alarm);
	sigaddset(&alarm, SIGALRM);
	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = reap_on_alarm }, NULL);
	sigprocmask(SIG_UNBLOCK, &alarm, NULL);
	setitimer(ITIMER_REAL, &(struct itimerval){ interval, interval }, NULL);
	// A thread that calls exec takes the first one's ID. With the second option, Linux 5.13 and
	// later then refuse what we had meant for the first.
	long options = PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC;
	int code = ptrace(PTRACE_SEIZE, tid, NULL, options) < 0 ? errno : 0;
	setitimer(ITIMER_REAL, &(struct itimerval){ 0 }, NULL);
	sigprocmask(SIG_BLOCK, &alarm, NULL);
	return code;
}

int tracee_seize(const struct target *target, pid_t tid, struct tracee *out)
{
	*out = (struct tracee){ target, tid };
	int code = seize_while_reaping(tid);
	if (!code)
		vec_push(&seized, tid);
	return code;
}

static void note_released(pid_t tid)
{
	VEC_EACH(each, &seized)
		if ((pid_t)*each == tid)
			*each = seized.items[--seized.count];
}

bool tracee_any_is_left(void)
{
	return seized.count;
}

void tracee_interrupt(const struct tracee *tracee)
{
	ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
}

static bool is_entering(const struct tracee *tracee)
{
	struct __ptrace_syscall_info info = { 0 };
	ptrace(PTRACE_GET_SYSCALL_INFO, tracee->tid, sizeof(info), &info);
	return info.op == PTRACE_SYSCALL_INFO_ENTRY;
}

static void note_stop(struct tracee *tracee, int status)
{
	bool is_event = status >> 8, is_call = status == SYSTEM_CALL_STOP;
	tracee->held_signal = is_event || is_call ? 0 : status;
	if (is_event && (status & 0xff) != SIGTRAP) // Our own interruption shows as SIGTRAP.
		tracee->state = TRACEE_SUSPENDED;
	else if (is_call && is_entering(tracee))
		tracee->state = TRACEE_ENTERING;
	else
		tracee->state = TRACEE_STOPPED;
	tracee->is_leaving_call = is_call && tracee->state == TRACEE_STOPPED;
	if (!arch_get_registers(tracee->tid, &tracee->user)) {
		tracee->state = TRACEE_GONE;
	} else if (tracee->state == TRACEE_STOPPED &&
		   arch_restart_interrupted_call(&tracee->user)) {
		timeout_deduct(tracee->target, tracee->tid, &tracee->sleep, &tracee->user);
		tracee_store_registers(tracee);
	}
	tracee->sleep = (struct sleep_record){ 0 };
}

bool tracee_poll(struct tracee *tracee)
{
	if (tracee->state != TRACEE_RUNNING)
		return true;
	// To take the status would also take the thread's signal, and lose it if we died.
	siginfo_t change = { 0 };
	bool is_ours = waitid(P_PID, tracee->tid, &change, ANY_CHANGE | WNOWAIT) == 0;
	if (is_ours && !change.si_pid)
		return false;
	if (is_ours && change.si_code == CLD_TRAPPED) {
		note_stop(tracee, change.si_status);
	} else {
		waitid(P_PID, tracee->tid, &change, ANY_CHANGE);
		tracee->state = TRACEE_GONE;
	}
	return true;
}

bool tracee_await_any(int64_t deadline_ns)
{
	int64_t left_ns = deadline_ns - clock_now_ns();
	if (left_ns <= 0)
		return false;
	sigset_t child;
	sigemptyset(&child);
	sigaddset(&child, SIGCHLD);
	struct timespec timeout = clock_timespec(MIN(left_ns, NS_PER_S));
	if (sigtimedwait(&child, NULL, &timeout) < 0)
		reap_killed();
	return true;
}

bool tracee_await(struct tracee *tracee, int64_t deadline_ns)
{
	while (!tracee_poll(tracee))
		if (!tracee_await_any(deadline_ns))
			return false;
	return true;
}

void tracee_step(struct tracee *tracee)
{
	if (tracee->state == TRACEE_GONE)
		return;
	ptrace(tracee->state == TRACEE_SUSPENDED ? PTRACE_LISTEN : PTRACE_SYSCALL, tracee->tid,
	       NULL, (long)tracee->held_signal);
	tracee->state = TRACEE_RUNNING;
}

void tracee_store_registers(const struct tracee *tracee)
{
	arch_set_registers(tracee->tid, &tracee->user);
}

uint64_t tracee_signal_mask(const struct tracee *tracee)
{
	uint64_t mask = 0;
	ptrace(PTRACE_GETSIGMASK, tracee->tid, sizeof(mask), &mask);
	return mask;
}

bool tracee_has_handler_to_run(const struct tracee *tracee)
{
	pid_t tid = tracee->tid;
	uint64_t pending =
		proc_status_number(tid, "SigPnd", 16) | proc_status_number(tid, "ShdPnd", 16);
	pending &= ~tracee_signal_mask(tracee);
	return pending && (pending & proc_status_number(tid, "SigCgt", 16));
}

// After another thread's exec, its ID may be that of a thread of the new program.
static bool is_same_program(const struct tracee *tracee)
{
	char byte;
	return target_read(tracee->target, tracee->frame, &byte, sizeof(byte));
}

// The frame would do this too, but the kernel would forget how long a wait had left. The mask goes
// first: until the registers are set, the frame still restores everything should we die.
static void restore_state(const struct tracee *tracee)
{
	ptrace(PTRACE_SETSIGMASK, tracee->tid, sizeof(uint64_t), &tracee->saved->signal_mask);
	arch_restore_thread(tracee->tid, tracee->saved);
}

void tracee_release(struct tracee *tracee)
{
	// A thread still in a remote call restores itself. One that runs is let go as we exit.
	if (tracee->saved && tracee_call_has_returned(tracee) && is_same_program(tracee))
		restore_state(tracee);
	if (tracee->state != TRACEE_RUNNING && tracee->state != TRACEE_GONE &&
	    ptrace(PTRACE_DETACH, tracee->tid, NULL, (long)tracee->held_signal) == 0)
		note_released(tracee->tid);
	tracee->state = TRACEE_GONE;
	free(take(&tracee->saved));
}

static bool has_room(const struct target *target, uint64_t sp, size_t size)
{
	const struct maps_entry *range = maps_find(&target->ranges, sp);
	return range && (sp - range->start > size || strcmp(range->path, "[stack]") == 0);
}

bool tracee_write_frame(struct tracee *tracee, uint64_t scratch)
{
	AUTO_VEC byte_vec frame = arch_call_frame(tracee->saved, &tracee->target->gadgets, scratch);
	tracee->frame = scratch - frame.count;
	return target_write(tracee->target, tracee->frame, frame.items, frame.count);
}

uint64_t tracee_save_state(struct tracee *tracee, size_t scratch_size, size_t stack_size)
{
	uint64_t sp = arch_position_of(&tracee->user).sp,
		 scratch = arch_stack_below(sp, scratch_size);
	struct arch_thread_state *saved = tracee->saved = xcalloc(1, sizeof(*saved));
	saved->user = tracee->user;
	saved->signal_mask = tracee_signal_mask(tracee);
	if (arch_save_thread(tracee->tid, tracee->target->memory, saved) &&
	    has_room(tracee->target, sp, sp - scratch + saved->extra_size + stack_size) &&
	    tracee_write_frame(tracee, scratch))
		return scratch;
	free(take(&tracee->saved));
	return 0;
}

void tracee_start_system_call(struct tracee *tracee, const struct arch_system_call *call)
{
	arch_prepare_system_call(&tracee->user, tracee->frame, &tracee->target->gadgets, call);
	tracee_store_registers(tracee);
	tracee_step(tracee);
}

bool tracee_call_has_returned(const struct tracee *tracee)
{
	return tracee->state == TRACEE_STOPPED && tracee->is_leaving_call &&
	       arch_call_has_returned(&tracee->user, tracee->frame);
}
