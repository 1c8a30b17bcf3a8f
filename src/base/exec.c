#include "base/exec.h"

#include "base/notice.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

struct inherited_signals exec_inherited_signals(void)
{
	// Read once, since starting a command changes them, and `stat -r` starts many.
	static struct inherited_signals first;
	static bool is_known;
	if (!is_known) {
		struct sigaction on_child;
		sigaction(SIGCHLD, NULL, &on_child);
		first.ignores_children = on_child.sa_handler == SIG_IGN;
		sigprocmask(SIG_BLOCK, NULL, &first.signal_mask);
		is_known = true;
	}
	return first;
}

static int check_runnable(const char *path)
{
	struct stat status;
	if (stat(path, &status) < 0)
		return errno;
	if (S_ISDIR(status.st_mode))
		return EISDIR;
	return faccessat(AT_FDCWD, path, X_OK, AT_EACCESS) < 0 ? errno : 0;
}

int exec_search(const char *name, char **path)
{
	if (strchr(name, '/')) {
		*path = xstrdup(name);
		return check_runnable(name);
	}
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "/bin:/usr/bin");
	int failure = ENOENT;
	for (char *rest = folders, *folder; *name && (folder = strsep(&rest, ":"));) {
		AUTO_FREE char *candidate = xasprintf("%s/%s", *folder ? folder : ".", name);
		int code = check_runnable(candidate);
		if (!code) {
			*path = take(&candidate);
			return 0;
		}
		if (code == EACCES && access(candidate, F_OK) == 0)
			failure = EACCES;
	}
	return failure;
}

struct error *exec_find(const char *name, char **path, int *status)
{
	int code = exec_search(name, path);
	if (!code)
		return NULL;
	*status = code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return error_hint(error_os(code, "cannot run %s", name),
			  code == ENOENT ? "Check the name, or give the program's full path."
					 : "Name a file that you may execute.");
}

pid_t exec_fork(void)
{
	signal(SIGCHLD, SIG_DFL);
	notice_never_block();
	return fork();
}

int exec_try(const char *path, char **argv, const struct inherited_signals *signals)
{
	signal(SIGCHLD, signals->ignores_children ? SIG_IGN : SIG_DFL);
	sigprocmask(SIG_SETMASK, &signals->signal_mask, NULL);
	execvp(path, argv);
	return errno;
}

struct error *exec_failure(const char *path, int code, int *status)
{
	*status = code == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
	return error_hint(error_os(code, "cannot run %s", path),
			  "If it is a script, check the interpreter on its first line.");
}

_Noreturn void exec_become(const char *path, char **argv, const struct inherited_signals *signals)
{
	int status;
	error_print(exec_failure(path, exec_try(path, argv, signals), &status));
	_exit(status);
}
