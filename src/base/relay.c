#include "base/relay.h"

#include "base/proc.h"

#include <errno.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// Signals belong to the whole process, and so do these. SIGCONT clears both.
static bool was_asked_to_stop, has_stopped;

struct error *relay_open(int *fd)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	*fd = signalfd(-1, &all, SFD_CLOEXEC);
	return *fd < 0 ? error_os(errno, "cannot receive signals") : NULL;
}

bool relay_read(int fd, struct signalfd_siginfo *signal)
{
	if (read(fd, signal, sizeof(*signal)) != sizeof(*signal))
		return false;
	if (signal->ssi_signo == SIGTSTP || signal->ssi_signo == SIGCONT)
		was_asked_to_stop = signal->ssi_signo == SIGTSTP;
	return true;
}

void relay_send(pid_t pid, const struct signalfd_siginfo *signal)
{
	// A shell's `fg` has continued the whole group already.
	struct proc_stat stat;
	if (signal->ssi_signo == SIGCONT && has_stopped) {
		has_stopped = false;
		if (proc_read_stat(pid, pid, &stat) && stat.state != 'T')
			return;
	}
	if (signal->ssi_code == SI_QUEUE)
		sigqueue(pid, (int)signal->ssi_signo,
			 (union sigval){ .sival_ptr = (void *)signal->ssi_ptr });
	else
		kill(pid, (int)signal->ssi_signo);
}

bool relay_is_only_ours(const struct signalfd_siginfo *signal)
{
	// The terminal signals the whole foreground group, except that a hang-up goes to the
	// leader.
	if (signal->ssi_code == SI_KERNEL)
		return signal->ssi_signo == SIGHUP && getsid(0) == getpid();
	// What the program sends to its parent or its group must not come back to it.
	return signal->ssi_signo != SIGCHLD &&
	       !proc_descends_from((pid_t)signal->ssi_pid, getpid());
}

static void suffer(int number)
{
	sigset_t one;
	sigemptyset(&one);
	sigaddset(&one, number);
	signal(number, SIG_DFL);
	raise(number);
	sigprocmask(SIG_UNBLOCK, &one, NULL);
	sigprocmask(SIG_BLOCK, &one, NULL);
}

bool relay_follow_status(int status)
{
	// The shell watches us, not the child. But whoever sends SIGSTOP to the child alone will
	// continue it alone too, and would leave us stopped. Some programs answer Ctrl-Z that way.
	sigset_t pending;
	sigpending(&pending);
	if (WIFSTOPPED(status) &&
	    (WSTOPSIG(status) != SIGSTOP || was_asked_to_stop || sigismember(&pending, SIGTSTP))) {
		suffer(WSTOPSIG(status) == SIGSTOP ? SIGTSTP : WSTOPSIG(status));
		has_stopped = true;
	}
	return WIFEXITED(status) || WIFSIGNALED(status);
}

bool relay_asks_to_end(const struct signalfd_siginfo *signal)
{
	return signal->ssi_signo == SIGINT || signal->ssi_signo == SIGTERM ||
	       signal->ssi_signo == SIGQUIT;
}

int relay_until_exit(int fd, pid_t child, void (*on_end_request)(void *), void *context)
{
	for (;;) {
		int status;
		// As a container's first process, we inherit orphans too.
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;)
			if (pid == child && relay_follow_status(status))
				return status;
		struct signalfd_siginfo signal;
		if (!relay_read(fd, &signal))
			continue;
		if (relay_asks_to_end(&signal))
			on_end_request(context);
		if (relay_is_only_ours(&signal))
			relay_send(child, &signal);
	}
}

int relay_exit_code(int status)
{
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	// A core of ours would be useless, and could overwrite the program's.
	prctl(PR_SET_DUMPABLE, 0);
	suffer(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
