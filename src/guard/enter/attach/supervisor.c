#include "guard/enter/attach/supervisor.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"
#include "base/text.h"
#include "guard/enter/attach/exec_watch.h"
#include "guard/enter/attach/workers.h"
#include "guard/enter/program.h"
#include "guard/tracee/target.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CHECK_NS (NS_PER_S / 4)
#define ANNOUNCE_NS NS_PER_S // After the last entry, if some process cannot yet be entered.

struct error *attach_identify(pid_t pid, struct image **executable)
{
	pid_t leader = (pid_t)proc_status_number(pid, "Tgid", 10);
	if (leader && leader != pid)
		return error_hint(error_new("%d is a thread, not a process", pid),
				  "Attach to its process, %d.", leader);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", target_live_thread(pid));
	AUTO_FREE char *path = exec_watch_executable(pid);
	if (!path)
		return target_refusal(pid, errno);
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(link, &image);
	if (err)
		return err;
	free(image->path);
	image->path = take(&path);
	err = program_check_runtime(image, false);
	if (!err)
		*executable = take(&image);
	return err;
}

static void announce(const struct session *session, const struct workers *workers)
{
	if (session->options->is_quiet)
		return;
	size_t count = workers->found.count;
	AUTO_FREE char *others = xasprintf(" and %zu worker%s", count, text_plural(count));
	notice("attached to process %d%s, with a pause of %s; Ctrl-C detaches", workers->root,
	       count ? others : "", DURATION(workers->longest_pause_ns));
}

// Until the starter goes, or the last process that we entered, or the first calls exec.
static struct error *watch(struct session *session, struct workers *workers,
			   const struct exec_watch *root)
{
	bool is_announced = false;
	for (int64_t next_check_ns = 0;;) {
		bool is_check_due = clock_now_ns() >= next_check_ns;
		if ((is_check_due || !workers->entered_ns) && exec_watch_has_fired(root))
			return NULL;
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
			if (workers->entered_ns && !shmem_has_members(session->shmem))
				return NULL;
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

static struct error *supervise(const struct supervisor_options *options, int lifeline)
{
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
	err = watch(&session, &workers, &root);
	session_stop(&session);
	struct error *failure = detach(&session, &workers, &root);
	if (failure)
		error_print(err);
	else
		failure = unless_replaced(err, &root);
	session_close(&session);
	return failure;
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
		struct error *err = supervise(options, ends[0]);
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
