#include "guard/enter/run/supervisor.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "guard/enter/attach/supervisor.h"
#include "guard/enter/attach/workers.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CHECK_NS (NS_PER_S / 2)
// A launcher may exit before the program that it started has reached the agent.
#define LATE_START_NS (3 * NS_PER_S)
#define TIMEOUT_MS 5000 // For the supervisor to complete the store.
#define OVERDUE_NS (30 * NS_PER_S)

enum message {
	END_REQUESTED = 'e',
	EXITED = 'x',
};

// What the supervisor first says to its starter.
struct startup_reply {
	struct packed_error failure;
	struct supervisor supervisor;
};

// The supervisor's view of the process that started it.
struct starter {
	pid_t pid;
	int control;
	int64_t start_ns;
	int64_t gone_ns; // When the program that it started ended; 0 until then.
	bool becomes_program;
};

static void redirect_to_null(int fd)
{
	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(null, fd);
}

// The program's descriptors are not ours to hold: whoever reads its output waits for all to close.
static void detach_from_starter(int control)
{
	setsid();
	prctl(PR_SET_NAME, "perfguard-watch");
	notice_never_block();
	signal(SIGCHLD, SIG_DFL);
	redirect_to_null(STDIN_FILENO);
	redirect_to_null(STDOUT_FILENO);
	proc_close_descriptors(STDERR_FILENO + 1, control, -1);
}

static bool has_ended(const struct session *session, const struct starter *starter)
{
	return starter->gone_ns && !shmem_has_members(session->shmem) &&
	       (session->shmem->joined_count || clock_now_ns() - starter->gone_ns > LATE_START_NS);
}

// Returns whether the supervisor is done.
static bool read_starter(struct session *session, struct starter *starter)
{
	char message;
	ssize_t got = recv(starter->control, &message, 1, MSG_DONTWAIT);
	if (got == 1 && message == END_REQUESTED) {
		session_note_end_request(session);
		return false;
	}
	if (got == 1) {
		starter->gone_ns = clock_now_ns();
		if (!session->shmem->joined_count && session->phase == PHASE_GUARD)
			notice("the command has ended, and the profile's program, %s, has not started; unless it does so now, nothing is guarded",
			       session->profile->modules.items[0].path);
		// The starter waits until we have written everything and exited.
		if (has_ended(session, starter))
			return true;
		redirect_to_null(STDERR_FILENO);
	}
	close_fd(&starter->control);
	return false;
}

// Returns whether the supervisor is done.
static bool check_progress(const struct session *session, struct starter *starter, int64_t now_ns)
{
	// With --exec, or once it is killed, the starter cannot tell us.
	if (!starter->gone_ns && starter->control < 0 && !proc_is_alive(starter->pid, starter->pid))
		starter->gone_ns = now_ns;
	// A service manager sends SIGTERM to every process at once, so let the program end first.
	if (has_ended(session, starter) ||
	    (session->terminated_ns && now_ns > session->terminated_ns + CHECK_NS))
		return true;
	if (session->phase == PHASE_GUARD && !session->shmem->joined_count &&
	    now_ns > starter->start_ns + OVERDUE_NS)
		NOTICE_ONCE(
			"nothing is guarded yet: %s has not started, or was started in a way that the agent could not follow. If it runs, use 'perfguard attach PID'.",
			session->profile->modules.items[0].path);
	// It has daemonised, and whoever reads its output waits for all to close.
	if (starter->becomes_program && starter->gone_ns) {
		redirect_to_null(STDERR_FILENO);
		starter->becomes_program = false; // Once is enough.
	}
	return false;
}

static bool is_succeeded(const struct session *session, struct workers *workers)
{
	return session->stats.unguarded_processes && !shmem_has_members(session->shmem) &&
	       workers_find_next_root(workers);
}

// Returns the process to attach to next, or 0.
static pid_t supervise(struct session *session, struct starter *starter)
{
	session_listen_to(session, starter->control);
	CLEANUP(workers_free) struct workers workers = { 0 };
	workers_start(&workers, session);
	for (int64_t next_check_ns = 0; !session->is_stale;) {
		if (session_turn(session, workers_due_ns(&workers)) >= 0 &&
		    read_starter(session, starter))
			break;
		error_print(workers_step(&workers));
		int64_t now_ns = clock_now_ns();
		if (now_ns < next_check_ns)
			continue;
		if (check_progress(session, starter, now_ns) || is_succeeded(session, &workers))
			break;
		next_check_ns = now_ns + CHECK_NS;
	}
	return session->terminated_ns ? 0 : workers_find_next_root(&workers);
}

static int run_supervisor(struct starter *starter, const struct supervisor_options *options)
{
	struct session session;
	struct startup_reply reply = { error_pack(session_open(&session, options, starter->pid)) };
	if (!reply.failure.is_set)
		snprintf(reply.supervisor.setting, sizeof(reply.supervisor.setting), "%s%s%s",
			 session.listener->address, options->profile ? ":" : "",
			 session.program_id.text);
	send(starter->control, &reply, sizeof(reply), MSG_NOSIGNAL);
	if (reply.failure.is_set)
		return EXIT_FAILURE;
	pid_t next_pid = supervise(&session, starter);
	session_stop(&session);
	session_close(&session);
	if (starter->gone_ns) { // It may be waiting for us, and so may whoever reads its output.
		close_fd(&starter->control);
		redirect_to_null(STDERR_FILENO);
	}
	error_print(attach_follow(options, next_pid, starter->control));
	return EXIT_SUCCESS;
}

static struct error *explain_no_start(int code)
{
	return error_hint(error_os(code, "cannot start the supervisor"),
			  "Raise the limits on processes and open files (ulimit -u, -n).");
}

struct error *supervisor_start(const struct supervisor_options *options, struct supervisor *out)
{
	int ends[2];
	struct starter starter = { .pid = options->injected ?: getpid(),
				   .start_ns = clock_now_ns(),
				   .becomes_program = options->starter_becomes_program };
	pid_t middle =
		socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
	// Forked twice, so that with --exec the program does not find a child that it never had.
	if (middle == 0 && fork() == 0) {
		starter.control = ends[1];
		detach_from_starter(starter.control);
		_exit(run_supervisor(&starter, options));
	}
	if (middle == 0)
		_exit(EXIT_SUCCESS);
	if (middle < 0)
		return explain_no_start(errno);
	close(ends[1]);
	waitpid(middle, NULL, 0);
	struct startup_reply reply;
	if (recv(ends[0], &reply, sizeof(reply), 0) != sizeof(reply))
		return explain_no_start(EAGAIN);
	*out = reply.supervisor;
	out->control = ends[0];
	return error_unpack(&reply.failure);
}

void supervisor_tell_end_requested(const struct supervisor *supervisor)
{
	send(supervisor->control, &(char){ END_REQUESTED }, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void supervisor_tell_exited(const struct supervisor *supervisor)
{
	if (send(supervisor->control, &(char){ EXITED }, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1)
		poll(&(struct pollfd){ supervisor->control, POLLIN }, 1, TIMEOUT_MS);
}
