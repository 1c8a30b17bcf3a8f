// Finding and starting a command as a shell would, without our own signal settings.
#pragma once
#include "base/error.h"

#include <signal.h>

// As env(1) has them.
enum {
	EXIT_OWN_FAILURE = 125,
	EXIT_CANNOT_RUN = 126,
	EXIT_NOT_FOUND = 127,
};

// What we inherited, and so a command should too.
struct inherited_signals {
	sigset_t signal_mask;
	bool ignores_children;
};

// As they were at the first call, which must come before relay_open or exec_fork.
struct inherited_signals exec_inherited_signals(void);
// Searches PATH, and returns 0 or an errno. Even on failure, *path may be the caller's to free.
int exec_search(const char *name, char **path);
// The same, with a message. On failure, *status is how to exit.
MUST_CHECK struct error *exec_find(const char *name, char **path, int *status);
// Like fork, but the child's exit status is kept even if we were told to ignore children. The child
// shares standard error, so notices never block after this.
pid_t exec_fork(void);
// Becomes the command, or returns an errno for exec_failure to explain.
int exec_try(const char *path, char **argv, const struct inherited_signals *signals);
MUST_CHECK struct error *exec_failure(const char *path, int code, int *status);
// Becomes the command. If that fails, says why and exits.
_Noreturn void exec_become(const char *path, char **argv, const struct inherited_signals *signals);
