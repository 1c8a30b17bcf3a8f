#include "attach/filter.h"

#include "base/proc.h"
#include "launch/namespace.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/syscall.h>

static uint32_t compute(uint16_t operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return a / b;
	case BPF_OR:
		return a | b;
	case BPF_AND:
		return a & b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << b % 32;
	case BPF_RSH:
		return a >> b % 32;
	default:
		return -a;
	}
}

static uint32_t jump(const struct sock_filter *step, uint32_t a, uint32_t b)
{
	switch (BPF_OP(step->code)) {
	case BPF_JEQ:
		return a == b ? step->jt : step->jf;
	case BPF_JGT:
		return a > b ? step->jt : step->jf;
	case BPF_JGE:
		return a >= b ? step->jt : step->jf;
	case BPF_JSET:
		return a & b ? step->jt : step->jf;
	default:
		return step->k;
	}
}

static uint32_t load(const struct sock_filter *step, const struct seccomp_data *call,
		     const uint32_t *memory)
{
	uint32_t word = step->k;
	if (BPF_MODE(step->code) == BPF_ABS)
		memcpy(&word, (const char *)call + MIN(step->k, sizeof(*call) - sizeof(word)),
		       sizeof(word));
	else if (BPF_MODE(step->code) == BPF_MEM)
		word = memory[step->k % BPF_MEMWORDS];
	else if (BPF_MODE(step->code) == BPF_LEN)
		word = sizeof(*call);
	return word;
}

uint32_t filter_run(const struct sock_filter *steps, size_t count, const struct seccomp_data *call)
{
	uint32_t a = 0, x = 0, memory[BPF_MEMWORDS] = { 0 };
	for (size_t at = 0; at < count; at++) {
		const struct sock_filter *step = &steps[at];
		uint32_t operand = BPF_SRC(step->code) == BPF_X ? x : step->k;
		switch (BPF_CLASS(step->code)) {
		case BPF_LD:
			a = load(step, call, memory);
			break;
		case BPF_LDX:
			x = load(step, call, memory);
			break;
		case BPF_ST:
		case BPF_STX:
			memory[step->k % BPF_MEMWORDS] = BPF_CLASS(step->code) == BPF_ST ? a : x;
			break;
		case BPF_ALU:
			// The kernel then ends the filter with 0.
			if (BPF_OP(step->code) == BPF_DIV && !operand)
				return SECCOMP_RET_KILL_THREAD;
			a = compute(BPF_OP(step->code), a, operand);
			break;
		case BPF_JMP:
			at += jump(step, a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(step->code) == BPF_A ? a : step->k;
		default:
			if (BPF_MISCOP(step->code) == BPF_TAX)
				x = a;
			else
				a = x;
		}
	}
	return SECCOMP_RET_KILL_PROCESS;
}

enum when {
	ALWAYS,
	TRACING,
	SAMPLING,
};

// Those of the loan, the loader and the agent. Any descriptor will do, and so any address.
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
	CALL(pwrite64, ALWAYS, FD), // For the stubs, should mprotect turn out to be refused.
	CALL(lseek, ALWAYS, FD, 0, SEEK_END),
	CALL(fstat, ALWAYS, FD),
	CALL(newfstatat, ALWAYS, FD, 0, 0, AT_EMPTY_PATH),
	CALL(brk, ALWAYS, 0),
	CALL(futex, ALWAYS, 0),
	CALL(sched_yield, ALWAYS, 0),
	CALL(mmap, ALWAYS, 0, 1, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED | MAP_DENYWRITE,
	     FD),
	CALL(mmap, ALWAYS, 0, 1, PROT_READ | PROT_WRITE, MAP_SHARED, FD),
	CALL(mmap, ALWAYS, 0, 1, PROT_READ | PROT_WRITE,
	     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1),
	CALL(mprotect, ALWAYS, 0, 1, PROT_READ | PROT_EXEC),
	CALL(munmap, ALWAYS, 0),
	CALL(madvise, ALWAYS, 0, 1, MADV_DONTDUMP),
	CALL(mprotect, TRACING, 0, 1, PROT_READ | PROT_WRITE | PROT_EXEC),
	CALL(ioctl, TRACING, FD, TCGETS),
	CALL(ioctl, TRACING, FD, TIOCGPTN),
	CALL(fcntl, TRACING, FD, F_GETFL),
	CALL(rt_sigprocmask, TRACING, -1),
	CALL(nanosleep, SAMPLING, 0),
};

// The kernel takes an action that it does not know for a kill.
static bool is_fatal(uint32_t action, int number)
{
	switch (action & SECCOMP_RET_ACTION_FULL) {
	case SECCOMP_RET_ALLOW:
	case SECCOMP_RET_LOG:
		return false;
	case SECCOMP_RET_ERRNO:
	case SECCOMP_RET_TRACE:
	case SECCOMP_RET_USER_NOTIF:
		// A thread on a detour has no other way home, and would crash.
		return number == SYS_rt_sigreturn;
	default:
		return true;
	}
}

const char *filter_find_fatal_call(const struct sock_filter *steps, size_t count,
				   const struct filter_needs *needs)
{
	const bool applies[] = {
		[ALWAYS] = true, [TRACING] = needs->traces, [SAMPLING] = needs->is_sampled_by_ptrace
	};
	for (const struct needed_call *call = needed_calls;
	     call < needed_calls + LENGTH(needed_calls); call++) {
		struct seccomp_data data = { call->number, AUDIT_ARCH_X86_64 };
		memcpy(data.args, call->args, sizeof(data.args));
		if (applies[call->when] && is_fatal(filter_run(steps, count, &data), call->number))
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
