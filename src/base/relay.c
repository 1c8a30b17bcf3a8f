#include "base/relay.h"

#include "base/exec.h"
#include "base/proc.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

// Global, as signals are. SIGCONT clears both flags.
static bool was_asked_to_stop, has_stopped;
static pid_t program;
// The signals that were pending when the program was forked. Even one for the whole group may have
// come before the program existed.
static sigset_t early;

struct error *relay_open(int *fd)
{
	sigset_t all;
	sigfillset(&all);
	sigprocmask(SIG_SETMASK, &all, NULL);
	*fd = signalfd(-1, &all, SFD_CLOEXEC | SFD_NONBLOCK);
	return *fd < 0 ? error_os(errno, "cannot receive signals") : NULL;
}

pid_t relay_fork(void)
{
	signal_scope_start();
	program = exec_fork();
	sigpending(&early);
	return program;
}

static void send_copy(pid_t pid, const struct signalfd_siginfo *info)
{
	if (info->ssi_code == SI_QUEUE)
		sigqueue(pid, (int)info->ssi_signo,
			 (union sigval){ .sival_ptr = (void *)info->ssi_ptr });
	else
		kill(pid, (int)info->ssi_signo);
}

static bool is_child_status(const struct signalfd_siginfo *info)
{
	return info->ssi_signo == SIGCHLD && info->ssi_code > 0;
}

static void find_origin(struct relay_signal *signal)
{
	pid_t sender = (pid_t)signal->info.ssi_pid;
	int number = (int)signal->info.ssi_signo;
	// Before the listener is asked, since a sender that has been reaped cannot be traced.
	bool is_programs = program > 0 && proc_descends_from(sender, program);
	signal->is_from_within = is_programs || proc_descends_from(sender, getpid());
	signal->scope = signal_scope_of(&signal->info);
	// A parent outside our PID namespace is 0, which to kill means our group.
	pid_t parent = getppid();
	if (is_programs && signal->scope == SCOPE_PROCESS && parent > 0)
		send_copy(parent, &signal->info);
	if (sigismember(&early, number)) {
		signal->scope = SCOPE_UNKNOWN;
		sigset_t pending;
		sigpending(&pending);
		sigandset(&early, &early, &pending);
	}
}

bool relay_read(int fd, struct relay_signal *signal)
{
	struct signalfd_siginfo info;
	if (read(fd, &info, sizeof(info)) != sizeof(info))
		return false;
	if (info.ssi_signo == SIGTSTP || info.ssi_signo == SIGCONT)
		was_asked_to_stop = info.ssi_signo == SIGTSTP;
	*signal = (struct relay_signal){ info, SCOPE_PROCESS, .is_from_within = true };
	if (!is_child_status(&info))
		find_origin(signal);
	return true;
}

static bool would_miss(pid_t pid, const struct relay_signal *signal)
{
	// The terminal signals the whole foreground group, but a hang-up goes to the leader.
	if (signal->info.ssi_code == SI_KERNEL)
		return signal->info.ssi_signo == SIGHUP && getsid(0) == getpid();
	// What the program sends to its parent or its group must not come back to it.
	return !signal->is_from_within &&
	       (signal->scope != SCOPE_GROUP || getpgid(pid) != getpgrp());
}

void relay_pass_on(pid_t pid, const struct relay_signal *signal)
{
	// Even with no listener, we can see that a shell's `fg` has continued the whole group.
	struct proc_stat stat;
	if (signal->info.ssi_signo == SIGCONT && has_stopped) {
		has_stopped = false;
		if (proc_read_stat(pid, pid, &stat) && stat.state != 'T')
			return;
	}
	if (would_miss(pid, signal))
		send_copy(pid, &signal->info);
}

static void raise_with_default_action(int number)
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
		raise_with_default_action(WSTOPSIG(status) == SIGSTOP ? SIGTSTP : WSTOPSIG(status));
		has_stopped = true;
	}
	return WIFEXITED(status) || WIFSIGNALED(status);
}

bool relay_asks_to_end(const struct relay_signal *signal)
{
	uint32_t number = signal->info.ssi_signo;
	return number == SIGINT || number == SIGTERM || number == SIGQUIT;
}

int relay_until_exit(int fd, pid_t child, void (*on_end_request)(void *), void *context)
{
	int child_status = 0;
	for (bool has_ended = false;;) {
		int status;
		// As a container's first process, we inherit orphans too.
		for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | WUNTRACED)) > 0;) {
			if (pid == child && relay_follow_status(status)) {
				has_ended = true;
				child_status = status;
			}
		}
		struct relay_signal signal;
		if (relay_read(fd, &signal)) {
			if (relay_asks_to_end(&signal))
				on_end_request(context);
			if (!has_ended)
				relay_pass_on(child, &signal);
		} else if (has_ended) {
			return child_status;
		} else {
			poll(&(struct pollfd){ fd, POLLIN }, 1, -1);
		}
	}
}

int relay_exit_code(int status)
{
	if (WIFEXITED(status))
		return WEXITSTATUS(status);
	// A core of ours would be useless, and could overwrite the program's.
	prctl(PR_SET_DUMPABLE, 0);
	raise_with_default_action(WTERMSIG(status));
	return 128 + WTERMSIG(status);
}
