#include "guard/enter/attach/supervisor.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "base/text.h"
#include "guard/enter/attach/exec_watch.h"
#include "guard/enter/attach/workers.h"
#include "guard/revise/builds.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CHECK_NS (NS_PER_S / 4)
#define ANNOUNCE_NS NS_PER_S // After the last entry, if some process cannot yet be entered.

static void announce(const struct session *session, const struct workers *workers)
{
	if (session->options->is_quiet)
		return;
	size_t count = workers->found.count;
	AUTO_FREE char *others = xasprintf(" and %zu worker%s", count, text_plural(count));
	notice("attached to process %d%s, with a pause of %s%s", workers->root, count ? others : "",
	       DURATION(workers->longest_pause_ns),
	       session->options->is_following ? "" : "; Ctrl-C detaches");
}

static bool has_renewed_itself(const struct session *session, const struct exec_watch *root)
{
	AUTO_FREE char *program = exec_watch_new_program(root);
	return program && builds_share_name(program, session->options->executable);
}

// Until the starter goes, or the last process that we entered, or the first calls exec. Sets
// *next_pid if there is then a process to attach to.
static struct error *watch(struct session *session, struct workers *workers,
			   const struct exec_watch *root, pid_t *next_pid)
{
	bool is_announced = false;
	for (int64_t next_check_ns = 0;;) {
		bool is_check_due = clock_now_ns() >= next_check_ns;
		if ((is_check_due || !workers->entered_ns) && exec_watch_has_fired(root)) {
			*next_pid = has_renewed_itself(session, root) ? root->pid : 0;
			return NULL;
		}
		struct error *err = workers_step(workers);
		if (err)
			return err;
		if (!is_announced && workers->entered_ns &&
		    (workers_is_complete(workers) ||
		     clock_now_ns() > workers->entered_ns + ANNOUNCE_NS)) {
			announce(session, workers);
			is_announced = true;
		}
		if (is_check_due) {
			if (workers->entered_ns &&
			    (session->is_stale || !shmem_has_members(session->shmem))) {
				*next_pid = workers_find_next_root(workers);
				return NULL;
			}
			next_check_ns = clock_now_ns() + CHECK_NS;
		}
		if (session_turn(session, workers_due_ns(workers)) >= 0 || session->terminated_ns)
			return NULL;
		if (session->phase == PHASE_OFF)
			return error_new("there is nothing to guard in process %d", workers->root);
	}
}

// A launcher may become its program at any moment, and whatever failed then is nobody's fault.
static struct error *unless_replaced(struct error *err, const struct exec_watch *root)
{
	AUTO_FREE char *program = exec_watch_new_program(root);
	if (!program)
		return err;
	error_free(err);
	notice("process %d now runs another program, %s; attach again to guard that", root->pid,
	       program);
	return NULL;
}

static struct error *detach(const struct session *session, struct workers *workers,
			    const struct exec_watch *root)
{
	bool is_running = shmem_has_members(session->shmem);
	workers->longest_pause_ns = 0;
	struct error *err = workers_leave(workers);
	if (err || !workers->entered_ns || session->options->is_quiet)
		return err;
	if (is_running)
		notice("detached, with a pause of %s; the code is as it was",
		       DURATION(workers->longest_pause_ns));
	else if (!exec_watch_has_fired(root))
		notice("process %d has ended", root->pid);
	return NULL;
}

static struct error *supervise(const struct supervisor_options *options, int lifeline,
			       pid_t *next_pid)
{
	*next_pid = 0;
	CLEANUP(exec_watch_close)
	struct exec_watch root = exec_watch_open(options->attached, options->executable);
	CLEANUP(workers_free) struct workers workers = { 0 };
	struct session session;
	struct error *err =
		workers_set_root(&workers, root.pid) ?: session_open(&session, options, root.pid);
	if (err)
		return unless_replaced(err, &root);
	session_listen_to(&session, lifeline);
	workers_start(&workers, &session);
	err = watch(&session, &workers, &root, next_pid);
	session_stop(&session);
	struct error *failure = detach(&session, &workers, &root);
	if (failure)
		error_print(err);
	else if (!*next_pid)
		failure = unless_replaced(err, &root);
	session_close(&session);
	return failure;
}

struct error *attach_follow(const struct supervisor_options *options, pid_t pid, int lifeline)
{
	struct error *err = NULL;
	while (pid && !err) {
		if (!options->is_quiet)
			notice("following the program, which goes on in process %d", pid);
		err = options->follow(pid) ?: supervise(options, lifeline, &pid);
	}
	return err;
}

// Those that end the attachment, and SIGCHLD.
static sigset_t handled_signals(void)
{
	static const int handled[] = { SIGINT, SIGTERM, SIGQUIT, SIGCHLD };
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < LENGTH(handled); i++)
		sigaddset(&signals, handled[i]);
	struct sigaction hangup; // Under nohup, it is ignored.
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&signals, SIGHUP);
	return signals;
}

// The supervisor is a child, in a session of its own, and detaches when our end of a pipe closes.
// So the code is restored even if we are killed, and Ctrl-Z cannot catch it with threads held.
bool attach_and_guard(const struct supervisor_options *options)
{
	sigset_t signals = handled_signals();
	sigprocmask(SIG_BLOCK, &signals, NULL);
	signal(SIGCHLD, SIG_DFL);
	int ends[2];
	pid_t child = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
	if (child < 0) {
		error_print(error_os(errno, "cannot start the supervisor"));
		return false;
	}
	if (child == 0) {
		close(ends[1]);
		setsid();
		prctl(PR_SET_NAME, "perfguard-watch");
		notice_never_block();
		sigfillset(&signals);
		sigprocmask(SIG_BLOCK, &signals, NULL);
		pid_t next_pid;
		struct error *err = supervise(options, ends[0], &next_pid)
					    ?: attach_follow(options, next_pid, ends[0]);
		int status = err ? EXIT_FAILURE : EXIT_SUCCESS;
		error_print(err);
		_exit(status);
	}
	close(ends[0]);
	int status;
	while (waitpid(child, &status, WNOHANG) == 0) {
		int number = sigwaitinfo(&signals, NULL);
		if (number > 0 && number != SIGCHLD)
			close_fd(&ends[1]);
	}
	close_fd(&ends[1]);
	if (WIFSIGNALED(status))
		notice("the supervisor was killed, so process %d may keep its guards; "
		       "attach again and detach, to take them out",
		       options->attached);
	return status == 0;
}
