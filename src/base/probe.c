#include "base/probe.h"

#include "base/exec.h"

#include <errno.h>
#include <sys/prctl.h>
#include <sys/wait.h>

int probe_in_child(int (*attempt)(void))
{
	exec_inherited_signals(); // Before we change what a command should inherit.
	signal(SIGCHLD, SIG_DFL);
	pid_t child = fork();
	if (child == 0) {
		prctl(PR_SET_DUMPABLE, 0);
		_exit(attempt());
	}
	int status;
	if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return PROBE_NOT_RUN;
	return WIFEXITED(status) ? WEXITSTATUS(status) : PROBE_KILLED;
}
