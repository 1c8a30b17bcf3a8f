#include "guard/inspect/thread.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "guard/call_names.h" // Made by meson.

#include <errno.h>
#include <linux/futex.h>
#include <sys/syscall.h>

static const char *const call_names[] = { CALL_NAMES };
// Those in which idle threads are found.
static const long calls_for_work[] = { SYS_futex,	    SYS_poll,	      SYS_ppoll,
				       SYS_select,	    SYS_pselect6,     SYS_epoll_wait,
				       SYS_epoll_pwait,	    SYS_epoll_pwait2, SYS_accept,
				       SYS_accept4,	    SYS_pause,	      SYS_rt_sigsuspend,
				       SYS_rt_sigtimedwait, SYS_io_getevents, SYS_io_uring_enter,
				       SYS_msgrcv };

bool thread_is_blocked_in(const struct thread_snapshot *snapshot, const long *calls, size_t count)
{
	bool is_in_call = snapshot->state == CAUSE_BLOCKED && snapshot->has_registers;
	for (size_t i = 0; is_in_call && i < count; i++)
		if (calls[i] == snapshot->call)
			return true;
	return false;
}

// The file holds "running", or "-1 SP PC", or "NUMBER ARGUMENT... SP PC".
static void read_call(pid_t pid, pid_t tid, struct thread_snapshot *snapshot)
{
	char text[256], *at;
	snapshot->has_registers = false;
	if (!file_read_into(text, sizeof(text), "/proc/%d/task/%d/syscall", pid, tid)) {
		snapshot->refusal = errno;
		return;
	}
	snapshot->call = strtol(text, &at, 10);
	if (at == text) {
		snapshot->state = CAUSE_ON_CPU;
		return;
	}
	for (size_t i = 0; i < LENGTH(snapshot->arguments) && snapshot->call >= 0; i++)
		snapshot->arguments[i] = strtoull(at, &at, 16);
	snapshot->sp = strtoull(at, &at, 16);
	snapshot->pc = strtoull(at, &at, 16);
	snapshot->has_registers = true;
}

static bool is_frozen(const struct thread_snapshot *snapshot)
{
	return strstr(snapshot->wait_channel, "freezer") ||
	       strstr(snapshot->wait_channel, "refrigerator") ||
	       text_starts_with(snapshot->wait_channel, "get_signal");
}

bool thread_take_snapshot(pid_t pid, pid_t tid, struct thread_snapshot *out)
{
	*out = (struct thread_snapshot){ .state = CAUSE_ON_CPU };
	if (!proc_read_stat(pid, tid, &out->stat) || out->stat.state == 'Z' ||
	    out->stat.state == 'X')
		return false;
	if (out->stat.state == 'R')
		return true;
	out->state = CAUSE_BLOCKED;
	file_read_into(out->wait_channel, sizeof(out->wait_channel), "/proc/%d/task/%d/wchan", pid,
		       tid);
	if (strcmp(out->wait_channel, "0") == 0)
		out->wait_channel[0] = '\0';
	read_call(pid, tid, out);
	if (out->stat.state == 'T' || out->stat.state == 't' || is_frozen(out))
		out->state = CAUSE_STOPPED;
	else if (out->has_registers && out->call < 0)
		out->state = CAUSE_PAGING; // Outside any call, only a page fault can block.
	return true;
}

bool thread_capture(pid_t pid, pid_t tid, const struct thread_snapshot *snapshot,
		    struct capture *capture)
{
	if (!snapshot->has_registers)
		return false;
	capture->tid = tid;
	capture->time_ns = clock_now_ns();
	capture->registers = (struct arch_registers){ 0 };
	arch_set_register(&capture->registers, ARCH_REG_SP, snapshot->sp);
	arch_set_register(&capture->registers, ARCH_REG_PC, snapshot->pc);
	capture->stack_size =
		proc_read_memory(tid, snapshot->sp, capture->stack, sizeof(capture->stack));
	struct thread_snapshot after = { 0 };
	read_call(pid, tid, &after);
	return capture->stack_size && after.has_registers && after.sp == snapshot->sp &&
	       after.pc == snapshot->pc;
}

char *thread_call_name(const struct thread_snapshot *snapshot)
{
	long call = snapshot->call;
	if (!snapshot->has_registers || call < 0)
		return NULL;
	return xstrdup((size_t)call < LENGTH(call_names) ? call_names[call] : NULL)
		       ?: xasprintf("system call %ld", call);
}

char *thread_kernel_stack(pid_t pid, pid_t tid)
{
	char text[2048], *names = NULL;
	file_read_into(text, sizeof(text), "/proc/%d/task/%d/stack", pid, tid);
	// Each line is like "[<0>] do_nanosleep+0x5b/0x170".
	for (char *at = text; at && (at = strstr(at, "] "));) {
		at += 2;
		text_append(&names, " ", strsep(&at, "+\n "));
	}
	return names;
}

bool thread_is_asleep(const struct thread_snapshot *snapshot)
{
	static const long sleeps[] = { SYS_nanosleep, SYS_clock_nanosleep };
	return thread_is_blocked_in(snapshot, sleeps, LENGTH(sleeps));
}

bool thread_looks_idle(const struct thread_snapshot *snapshot)
{
	return thread_is_blocked_in(snapshot, calls_for_work, LENGTH(calls_for_work));
}

// The C library's mutex holds 2 while it is contended.
static bool waits_for_mutex(const struct thread_snapshot *snapshot)
{
	return snapshot->call == SYS_futex && (uint32_t)snapshot->arguments[2] == 2 &&
	       (snapshot->arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT;
}

bool thread_may_await_work(const struct thread_snapshot *snapshot, bool dispatches)
{
	if (thread_is_asleep(snapshot) || waits_for_mutex(snapshot))
		return false;
	return thread_looks_idle(snapshot) || (!dispatches && snapshot->stat.state == 'S');
}

void thread_say_why_no_stacks(int code)
{
	if (code == EACCES || code == EPERM)
		NOTICE_ONCE(
			"incidents have no stacks, because the kernel does not let perfguard inspect the program. If it drops privileges or is not dumpable, run perfguard as root or with CAP_SYS_PTRACE and CAP_DAC_READ_SEARCH. Otherwise allow perf_event_open or ptrace.");
	else
		NOTICE_ONCE(
			"stacks are missing or cut short: %s. Raise the limits on open files, memory and processes (ulimit -n, -l, -v, -u).",
			strerror(code));
}
