#include "base/exec.h"
#include "cli/doctor/tries.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#define PERF "perf_event_open"

const struct facility doctor_facilities[] = {
	{ "perf-events", "stat, record and audit", try_software_events, PERF },
	{ "kernel-events", "counts and samples inside the kernel", try_kernel_events, PERF },
	{ "cpu-events", "audit's comparison of ways to collect", try_cpu_events, PERF },
	{ "sampling", "record, and stacks that never stop a thread", try_sampling, PERF },
	{ "pmu", "cycles, IPC and cache misses", try_pmu, PERF },
	{ "live-counters", "hardware counts that mean anything", try_live_counters, PERF },
	{ "precise-sampling", "samples without skid", try_precise_sampling, PERF },
	{ "simulator", "--simulate", try_simulator, "those that Valgrind makes" },
	{ "ptrace", "stacks where sampling is refused", try_ptrace, "ptrace" },
	{ "attach", "attach", try_attaching, "ptrace" },
	{ "seccomp", "every other facility", try_seccomp, PERF " ptrace" },
	{ "code-writing", "guards", try_writing_code, "mprotect pwrite64" },
};
const size_t doctor_facility_count = LENGTH(doctor_facilities);

void checkup_describe(struct checkup *checkup, const char *format, ...)
{
	va_list args;
	va_start(args, format);
	vsnprintf(checkup->detail, sizeof(checkup->detail), format, args);
	va_end(args);
}

static void record_failure(struct checkup *checkup, struct error *err)
{
	checkup->works = false;
	checkup_describe(checkup, "%s", err->message);
	snprintf(checkup->remedy, sizeof(checkup->remedy), "%s", err->hint ?: "");
	error_free(err);
}

static _Noreturn void try_facility(const struct facility *facility, struct checkup *checkup)
{
	// A limit of 1 stops even a core that would be piped, and we stay open to our own tries.
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 });
	struct error *err = facility->try(checkup);
	if (err)
		record_failure(checkup, err);
	else
		checkup->works = true;
	_exit(EXIT_SUCCESS);
}

static struct error *try_in_child(const struct facility *facility, struct checkup *shared)
{
	exec_heritage();
	pid_t child = exec_fork();
	if (child == 0)
		try_facility(facility, shared);
	int status;
	if (child < 0 || waitpid(child, &status, 0) < 0)
		return error_os(errno, "cannot start a child to try it");
	if (WIFSIGNALED(status) && WTERMSIG(status) == SIGSYS)
		return error_hint(error_new("a seccomp filter killed the child that tried it"),
				  "Allow these system calls in the filter: %s.", facility->calls);
	if (WIFSIGNALED(status))
		return error_new("the child that tried it died: %s", strsignal(WTERMSIG(status)));
	return NULL;
}

struct checkup doctor_check(const struct facility *facility)
{
	struct checkup checkup = { 0 };
	struct checkup *shared = mmap(NULL, sizeof(checkup), PROT_READ | PROT_WRITE,
				      MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED) {
		record_failure(&checkup, error_os(errno, "cannot share memory with a child"));
		return checkup;
	}
	struct error *err = try_in_child(facility, shared);
	checkup = *shared;
	munmap(shared, sizeof(checkup));
	if (err)
		record_failure(&checkup, err);
	return checkup;
}
