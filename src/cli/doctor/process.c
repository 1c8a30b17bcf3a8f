// The facilities that reach into a process. Each is tried on one of our own.
#include "base/probe.h"
#include "cli/doctor/checks.h"
#include "pmu/access.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>

#define FILTER_HINT                                                                           \
	"Allow ptrace in the seccomp filter: for Docker, --cap-add SYS_PTRACE; for systemd, " \
	"SystemCallFilter=ptrace."

enum { NO_YAMA = -1 };

// Yama treats a child that seizes its parent as it does a stranger. Returns 0 or an errno.
static int seize_parent(void)
{
	return ptrace(PTRACE_SEIZE, getppid(), NULL, NULL) < 0 ? errno : 0;
}

static struct error *try_seizing(struct check_result *result, long most_scope)
{
	long scope = access_setting("kernel/yama/ptrace_scope", NO_YAMA);
	if (scope == NO_YAMA)
		check_describe(result, "the kernel has no Yama, so no ptrace_scope applies");
	else
		check_describe(result, "kernel.yama.ptrace_scope is %ld", scope);
	// A signal to a seized process stops it until its tracer has gone, so none may come.
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_BLOCK, &all, NULL);
	int code = probe_in_child(seize_parent);
	if (code == PROBE_NOT_RUN)
		code = errno;
	if (!code)
		return NULL;
	if (code == PROBE_KILLED)
		return error_hint(error_new("a seccomp filter kills whatever calls ptrace"),
				  FILTER_HINT);
	struct error *err = error_os(code, "cannot trace a process of our own");
	if (scope >= 3)
		return error_hint(
			err,
			"kernel.yama.ptrace_scope is 3, which lasts until a reboot. Set it to %ld in /etc/sysctl.d, and reboot.",
			most_scope);
	if (scope > most_scope && geteuid() != 0)
		return error_hint(
			err,
			"kernel.yama.ptrace_scope is %ld. Run 'sudo sysctl kernel.yama.ptrace_scope=%ld', or have CAP_SYS_PTRACE.",
			scope, most_scope);
	if (access_is_filtered())
		return error_hint(err, FILTER_HINT);
	return error_hint(
		err,
		"It takes CAP_SYS_PTRACE, no other tracer, and the consent of any security module, such as AppArmor or SELinux.");
}

static struct error *try_ptrace(struct check_result *result)
{
	prctl(PR_SET_PTRACER, getpid()); // As the agent names its supervisor.
	return try_seizing(result, 1);
}

static struct error *try_attaching(struct check_result *result)
{
	return try_seizing(result, 0);
}

static struct error *try_seccomp(struct check_result *result)
{
	if (!access_is_filtered()) {
		check_describe(result, "there is no filter");
		return NULL;
	}
	// No process has this ID, and the kernel says so unless a filter answers first.
	if (ptrace(PTRACE_SEIZE, INT32_MAX, NULL, NULL) < 0 && errno != ESRCH)
		return error_hint(error_new("a filter refuses ptrace"), FILTER_HINT);
	struct error *err = access_check_filter();
	check_describe(result, "there is a filter, and it allows perf_event_open and ptrace");
	return err;
}

static struct error *try_writing_code(struct check_result *result)
{
	// Our own code, in a child's private copy of it, and its bytes stay as they were.
	size_t page_size = sysconf(_SC_PAGESIZE);
	uint8_t *code = (uint8_t *)try_writing_code, first = *code;
	check_describe(result, "through mprotect");
	if (mprotect(code - (uintptr_t)code % page_size, page_size,
		     PROT_READ | PROT_WRITE | PROT_EXEC) == 0)
		return NULL;
	check_describe(result, "through /proc/self/mem, as mprotect is refused");
	AUTO_FD int fd = open("/proc/self/mem", O_WRONLY | O_CLOEXEC);
	if (fd >= 0 && pwrite(fd, &first, 1, (off_t)(uintptr_t)code) == 1)
		return NULL;
	return error_hint(
		error_os(errno, "code can be written neither through mprotect nor /proc/self/mem"),
		"Allow mprotect with PROT_EXEC (for systemd, MemoryDenyWriteExecute=no), or writes to /proc/self/mem.");
}

const struct facility process_facilities[] = {
	{ "ptrace", "stacks where sampling is refused", try_ptrace, "ptrace" },
	{ "attach", "attach", try_attaching, "ptrace" },
	{ "seccomp", "every other facility", try_seccomp, "perf_event_open ptrace" },
	{ "code-writing", "guards", try_writing_code, "mprotect pwrite64" },
	{ 0 },
};
