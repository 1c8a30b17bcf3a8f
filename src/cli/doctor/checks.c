#include "cli/doctor/checks.h"

#include "base/exec.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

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
