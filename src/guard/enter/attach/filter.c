#include "guard/enter/attach/filter.h"

#include "base/proc.h"
#include "guard/link/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

enum when {
	ALWAYS,
	TRACING,
	SAMPLING,
};

// Those of remote.c, the loader and the agent. Any descriptor will do, and so will any address.
#define FD 100
// clang-format off
#define CALL(name, when, ...) { #name, SYS_##name, when, { __VA_ARGS__ } }
// clang-format on
static const struct needed_call {
	const char *name;
	int number;
	enum when when;
	uint64_t args[6];
} needed_calls[] = {
	CALL(socketpair, ALWAYS, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC),
	CALL(recvmsg, ALWAYS, FD, 0, MSG_CMSG_CLOEXEC | MSG_DONTWAIT),
	CALL(close, ALWAYS, FD),
	CALL(getpid, ALWAYS, 0),
	CALL(gettid, ALWAYS, 0),
	CALL(rt_sigreturn, ALWAYS, 0),
	CALL(restart_syscall, ALWAYS, 0),
	CALL(openat, ALWAYS, (uint32_t)AT_FDCWD, 0, O_RDONLY | O_CLOEXEC),
	CALL(fcntl, ALWAYS, FD, F_DUPFD_CLOEXEC),
	CALL(read, ALWAYS, FD),
	CALL(pread64, ALWAYS, FD),
	CALL(pwrite64, ALWAYS, FD), // For a plug-in's stubs, should mprotect be refused.
	CALL(fstat, ALWAYS, FD),
	CALL(newfstatat, ALWAYS, FD, 0, 0, AT_EMPTY_PATH),
	CALL(getpeername, ALWAYS, FD),
	CALL(getsockname, ALWAYS, FD),
	CALL(getsockopt, ALWAYS, FD, SOL_SOCKET, SO_REUSEADDR),
	CALL(brk, ALWAYS, 0),
	CALL(futex, ALWAYS, 0),
	CALL(sched_yield, ALWAYS, 0),
	CALL(mmap, ALWAYS, 0, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE,
	     FD),
	CALL(mmap, ALWAYS, 0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, FD),
	CALL(mmap, ALWAYS, 0, 1, PROT_READ | PROT_EXEC,
	     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1),
	CALL(mprotect, ALWAYS, 0, 1, PROT_READ | PROT_EXEC),
	CALL(munmap, ALWAYS, 0),
	CALL(mremap, ALWAYS, 0, 0, 1, MREMAP_MAYMOVE),
	CALL(munlock, ALWAYS, 0),
	CALL(msync, ALWAYS, 0, 1, MS_INVALIDATE),
	CALL(madvise, ALWAYS, 0, 1, MADV_DONTDUMP),
	CALL(madvise, ALWAYS, 0, 1, MADV_DONTNEED),
	CALL(madvise, ALWAYS, 0, 1, MADV_WIPEONFORK),
	CALL(rt_sigprocmask, ALWAYS, -1),
	CALL(mprotect, TRACING, 0, 1, PROT_READ | PROT_WRITE | PROT_EXEC),
	CALL(ioctl, TRACING, FD, TCGETS),
	CALL(ioctl, TRACING, FD, TIOCGPTN),
	CALL(fcntl, TRACING, FD, F_GETFL),
	CALL(futex, TRACING, 0, FUTEX_WAKE_OP_PRIVATE),
	CALL(nanosleep, SAMPLING, 0),
};

const char *filter_find_fatal_call(const struct sock_filter *steps, size_t count,
				   const struct filter_needs *needs)
{
	const bool applies[] = {
		[ALWAYS] = true, [TRACING] = needs->traces, [SAMPLING] = needs->is_sampled_by_ptrace
	};
	for (const struct needed_call *call = needed_calls;
	     call < needed_calls + LENGTH(needed_calls); call++) {
		if (applies[call->when] && seccomp_is_fatal(steps, count, call->number, call->args))
			return call->name;
	}
	return NULL;
}

// In a container everything inherits the same filters, and those let us come this far.
static bool has_only_our_filters(pid_t tid)
{
	uint64_t count = proc_status_number(tid, "Seccomp_filters", 10);
	return count && count == proc_status_number(getpid(), "Seccomp_filters", 10) &&
	       namespace_of(tid) == namespace_of(getpid());
}

struct error *filter_check(pid_t pid, pid_t tid, const struct filter_needs *needs)
{
	static struct sock_filter steps[BPF_MAXINSNS];
	uint64_t mode = proc_status_number(tid, "Seccomp", 10);
	const char *fatal = mode == SECCOMP_MODE_STRICT ? "mmap" : NULL;
	for (long index = 0; mode == SECCOMP_MODE_FILTER && !fatal; index++) {
		long count = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, steps);
		if (count < 0 && (errno == ENOENT || errno == ESRCH || needs->trusts_unreadable ||
				  has_only_our_filters(tid)))
			return NULL;
		if (count < 0)
			return error_hint(
				error_new(
					"process %d has a seccomp filter that perfguard may not read, and that might kill it for a call of the agent's",
					pid),
				"Run as root, or with CAP_SYS_ADMIN. If the filter kills for none of the calls in docs/attach.md, pass --trust-seccomp.");
		fatal = filter_find_fatal_call(steps, count, needs);
	}
	if (!fatal)
		return NULL;
	return error_hint(
		error_new(
			"the seccomp filter of process %d would kill it for calling %s, which attaching needs",
			pid, fatal),
		"Allow that call in the filter, or start the program with 'perfguard run'.");
}
