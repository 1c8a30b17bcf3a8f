#include "cli/doctor/checks.h"

#include "base/exec.h"
#include "base/text.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

void check_describe(struct check_result *result, const char *format, ...)
{
	FORMAT_INTO(result->detail, format);
}

static void record_failure(struct check_result *result, struct error *err)
{
	result->works = false;
	check_describe(result, "%s", err->message);
	snprintf(result->remedy, sizeof(result->remedy), "%s", err->hint ?: "");
	error_free(err);
}

static _Noreturn void try_facility(const struct facility *facility, struct check_result *result)
{
	// A limit of 1 stops even a core that would be piped. PR_SET_DUMPABLE would too, but would
	// also make the checks of ptrace and /proc/self/mem fail.
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 1, 1 });
	struct error *err = facility->try(result);
	if (err)
		record_failure(result, err);
	else
		result->works = true;
	_exit(EXIT_SUCCESS);
}

static struct error *try_in_child(const struct facility *facility, struct check_result *shared)
{
	exec_inherited_signals();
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

struct check_result doctor_check(const struct facility *facility)
{
	struct check_result result = { 0 };
	struct check_result *shared = mmap(NULL, sizeof(result), PROT_READ | PROT_WRITE,
					   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED) {
		record_failure(&result, error_os(errno, "cannot share memory with a child"));
		return result;
	}
	struct error *err = try_in_child(facility, shared);
	result = *shared;
	munmap(shared, sizeof(result));
	if (err)
		record_failure(&result, err);
	return result;
}
