#include "guard/inspect/thread.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"

#include <errno.h>
#include <poll.h>
#include <sys/syscall.h>

#define CALL(name) SYS_##name, #name

// The calls in which a thread is likely to be found blocked.
static const struct known_call {
	long number;
	const char *name;
	enum call_kind kind;
} known_calls[] = {
	{ CALL(read), KIND_ON_FD },
	{ CALL(readv), KIND_ON_FD },
	{ CALL(pread64), KIND_ON_FD },
	{ CALL(preadv), KIND_ON_FD },
	{ CALL(preadv2), KIND_ON_FD },
	{ CALL(write), KIND_ON_FD },
	{ CALL(writev), KIND_ON_FD },
	{ CALL(pwrite64), KIND_ON_FD },
	{ CALL(pwritev), KIND_ON_FD },
	{ CALL(pwritev2), KIND_ON_FD },
	{ CALL(recvfrom), KIND_ON_FD },
	{ CALL(recvmsg), KIND_ON_FD },
	{ CALL(recvmmsg), KIND_ON_FD },
	{ CALL(sendto), KIND_ON_FD },
	{ CALL(sendmsg), KIND_ON_FD },
	{ CALL(sendmmsg), KIND_ON_FD },
	{ CALL(sendfile), KIND_ON_FD },
	{ CALL(splice), KIND_ON_FD },
	{ CALL(connect), KIND_ON_FD },
	{ CALL(ioctl), KIND_ON_FD },
	{ CALL(fsync), KIND_ON_FD },
	{ CALL(fdatasync), KIND_ON_FD },
	{ CALL(syncfs), KIND_ON_FD },
	{ CALL(sync_file_range), KIND_ON_FD },
	{ CALL(fallocate), KIND_ON_FD },
	{ CALL(ftruncate), KIND_ON_FD },
	{ CALL(flock), KIND_ON_FD },
	{ CALL(fcntl), KIND_ON_FD },
	{ CALL(getdents64), KIND_ON_FD },
	{ CALL(close), KIND_ON_FD },
	{ CALL(copy_file_range), KIND_ON_FD },
	{ CALL(futex), KIND_FOR_WORK },
	{ CALL(poll), KIND_FOR_WORK },
	{ CALL(ppoll), KIND_FOR_WORK },
	{ CALL(select), KIND_FOR_WORK },
	{ CALL(pselect6), KIND_FOR_WORK },
	{ CALL(epoll_wait), KIND_FOR_WORK },
	{ CALL(epoll_pwait), KIND_FOR_WORK },
	{ CALL(epoll_pwait2), KIND_FOR_WORK },
	{ CALL(accept), KIND_FOR_WORK },
	{ CALL(accept4), KIND_FOR_WORK },
	{ CALL(pause), KIND_FOR_WORK },
	{ CALL(rt_sigsuspend), KIND_FOR_WORK },
	{ CALL(rt_sigtimedwait), KIND_FOR_WORK },
	{ CALL(io_getevents), KIND_FOR_WORK },
	{ CALL(io_uring_enter), KIND_FOR_WORK },
	{ CALL(msgrcv), KIND_FOR_WORK },
	{ CALL(nanosleep), KIND_SLEEP },
	{ CALL(clock_nanosleep), KIND_SLEEP },
	{ CALL(semop), KIND_OTHER },
	{ CALL(semtimedop), KIND_OTHER },
	{ CALL(wait4), KIND_OTHER },
	{ CALL(waitid), KIND_OTHER },
	{ CALL(clone), KIND_OTHER },
	{ CALL(clone3), KIND_OTHER },
	{ CALL(vfork), KIND_OTHER },
	{ CALL(open), KIND_OTHER },
	{ CALL(openat), KIND_OTHER },
	{ CALL(newfstatat), KIND_OTHER },
	{ CALL(statx), KIND_OTHER },
	{ CALL(rename), KIND_OTHER },
	{ CALL(renameat), KIND_OTHER },
	{ CALL(unlink), KIND_OTHER },
	{ CALL(unlinkat), KIND_OTHER },
	{ CALL(mkdir), KIND_OTHER },
	{ CALL(sync), KIND_OTHER },
	{ CALL(msync), KIND_OTHER },
	{ CALL(mmap), KIND_OTHER },
	{ CALL(munmap), KIND_OTHER },
	{ CALL(mprotect), KIND_OTHER },
	{ CALL(madvise), KIND_OTHER },
	{ CALL(brk), KIND_OTHER },
	{ CALL(restart_syscall), KIND_OTHER },
};

static const struct known_call *find_call(const struct thread_snapshot *snapshot)
{
	for (size_t i = 0; snapshot->has_registers && i < LENGTH(known_calls); i++)
		if (known_calls[i].number == snapshot->call)
			return &known_calls[i];
	return NULL;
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
	const struct known_call *call = find_call(snapshot);
	if (call)
		return xstrdup(call->name);
	return snapshot->has_registers && snapshot->call >= 0
		       ? xasprintf("system call %ld", snapshot->call)
		       : NULL;
}

// Of several, the last is taken: a loop lists its own wake-up descriptor first.
static int polled_fd(pid_t tid, const struct thread_snapshot *snapshot)
{
	if (snapshot->call == SYS_select || snapshot->call == SYS_pselect6)
		return (int)snapshot->arguments[0] - 1;
	uint64_t list = snapshot->arguments[0], count = snapshot->arguments[1];
	if ((snapshot->call != SYS_poll && snapshot->call != SYS_ppoll) || !count)
		return -1;
	struct pollfd last;
	size_t got = proc_read_memory(tid, list + (count - 1) * sizeof(last), &last, sizeof(last));
	return got == sizeof(last) ? last.fd : -1;
}

char *thread_waited_file(pid_t pid, pid_t tid, const struct thread_snapshot *snapshot)
{
	const struct known_call *call = find_call(snapshot);
	if (!call)
		return NULL;
	int fd = call->kind == KIND_ON_FD ? (int)snapshot->arguments[0] : polled_fd(tid, snapshot);
	return fd < 0 ? NULL : file_read_link("/proc/%d/task/%d/fd/%d", pid, tid, fd);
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

enum call_kind thread_blocked_in(const struct thread_snapshot *snapshot)
{
	const struct known_call *call = find_call(snapshot);
	return snapshot->state == CAUSE_BLOCKED && call ? call->kind : KIND_OTHER;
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
