#include "agent/spawn.h"

#include "agent/libc.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

// It is ready in milliseconds, unless the machine is swamped.
enum { START_TIMEOUT_MS = 2000 };

static bool find_perfguard(char path[PATH_MAX])
{
	Dl_info self;
	const char *name = moved.dladdr(&agent, &self) ? strrchr(self.dli_fname, '/') : NULL;
	if (!name)
		return false;
	int folder_length = (int)(name - self.dli_fname);
	return snprintf(path, PATH_MAX, "%.*s/perfguard", folder_length, self.dli_fname) <
		       PATH_MAX &&
	       SYS(faccessat, AT_FDCWD, path, X_OK) == 0;
}

static bool adopts_orphans(void)
{
	int is_subreaper = 0;
	SYS(prctl, PR_GET_CHILD_SUBREAPER, &is_subreaper);
	return is_subreaper || SYS(getpid) == 1;
}

// Runs in a child that has no exit signal, which hides it from the program's wait. An exec would
// restore that signal, so the command runs in a grandchild, which is orphaned. If the program would
// adopt the orphan, this child stays alive as its parent instead.
static _Noreturn void run_intermediate(char *const argv[], int output, bool stays)
{
	SYS(setsid);
	SYS(prctl, PR_SET_CHILD_SUBREAPER, stays);
	if (SYS(clone, SIGCHLD) == 0) {
		SYS(dup2, output, STDOUT_FILENO);
		SYS(fcntl, STDOUT_FILENO, F_SETFD, 0);
		SYS(execve, argv[0], argv, environ);
	} else if (stays) {
		SYS(prctl, PR_SET_NAME, "perfguard-keep");
		SYS(close, output);
		SYS(close_range, 0, ~0U);
		while (SYS(wait4, -1, NULL, __WALL) != -ECHILD)
			continue;
	}
	for (;;)
		SYS(exit_group, 0);
}

static bool start_hidden(char *const argv[], int output)
{
	bool stays = adopts_orphans();
	uint64_t all = UINT64_MAX, usual;
	SYS(rt_sigprocmask, SIG_SETMASK, &all, &usual, sizeof(all));
	long child = SYS(clone, 0);
	if (child == 0)
		run_intermediate(argv, output, stays);
	if (child > 0 && !stays)
		SYS(wait4, child, NULL, __WCLONE);
	SYS(rt_sigprocmask, SIG_SETMASK, &usual, NULL, sizeof(usual));
	return child > 0;
}

static bool read_setting(int input, char setting[SETTING_SIZE])
{
	long ready, length = 0;
	do
		ready = SYS(poll, (&(struct pollfd){ input, POLLIN }), 1, START_TIMEOUT_MS);
	while (ready == -EINTR);
	if (ready == 1)
		length = SYS(read, input, setting, SETTING_SIZE - 1);
	setting[MAX(length, 0)] = '\0';
	return length > 0;
}

const char *spawn_supervisor(const char *store, char setting[SETTING_SIZE])
{
	char path[PATH_MAX], pid[16];
	if (!find_perfguard(path))
		return "there is no perfguard beside its agent. Install the two together.";
	snprintf(pid, sizeof(pid), "%ld", SYS(getpid));
	char *const argv[] = { path, "supervise", pid, (char *)store, NULL };
	int ends[2] = { -1, -1 };
	bool has_started = SYS(pipe2, ends, O_CLOEXEC) == 0 && start_hidden(argv, ends[1]);
	SYS(close, ends[1]);
	bool is_ready = has_started && read_setting(ends[0], setting);
	SYS(close, ends[0]);
	return is_ready ? NULL : "its supervisor did not start.";
}
