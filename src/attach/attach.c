#include "attach/attach.h"

#include "attach/brood.h"
#include "attach/target.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "base/text.h"
#include "launch/program.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define CHORES_NS (NS_PER_S / 4)
#define STRAGGLER_NS NS_PER_S

struct error *attach_identify(pid_t pid, struct image **executable)
{
	AUTO_FREE char *leader = status_field(pid, "Tgid");
	if (leader && strtol(leader, NULL, 10) != pid)
		return error_hint(error_new("%d is a thread, not a process", pid),
				  "Attach to its process, %ld.", strtol(leader, NULL, 10));
	pid_t tid = target_live_thread(pid);
	AUTO_FREE char *link = xasprintf("/proc/%d/exe", tid), *path = file_read_link("%s", link);
	if (!path)
		return target_refusal(pid, errno);
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(link, &image);
	if (err)
		return err;
	*(strstr(path, " (deleted)") ?: strchr(path, '\0')) = '\0';
	free(image->path);
	image->path = take(&path);
	err = program_check_runtime(image);
	if (!err)
		*executable = take(&image);
	return err;
}

static void announce(const struct session *session, const struct brood *brood)
{
	if (session->options->is_quiet)
		return;
	uint32_t workers = brood->entered_count - 1;
	AUTO_FREE char *others = xasprintf(" and %u worker%s", workers, text_plural(workers));
	notice("attached to process %d%s, with a pause of %s; Ctrl-C detaches", brood->root,
	       workers ? others : "", DURATION(brood->longest_pause_ns));
}

// Until the starter goes, or the last process that we entered.
static struct error *watch(struct session *session, struct brood *brood)
{
	bool is_announced = false;
	for (int64_t entered_ns = 0, next_chores_ns = 0;;) {
		int64_t now_ns = clock_now_ns();
		// While one holds out, the others must be watched, and are tried less often.
		if (!brood->is_complete && (!is_announced || now_ns >= next_chores_ns)) {
			struct error *err = brood_enter(brood, session->learner);
			if (err)
				return err;
			entered_ns = entered_ns ?: brood->entered_count ? now_ns : 0;
		}
		if (!is_announced && entered_ns &&
		    (brood->is_complete || now_ns > entered_ns + STRAGGLER_NS)) {
			announce(session, brood);
			is_announced = true;
		}
		if (now_ns >= next_chores_ns) {
			if (entered_ns && !exchange_has_members(session->exchange))
				return NULL;
			next_chores_ns = clock_now_ns() + CHORES_NS;
		}
		if (!is_announced && entered_ns && !brood->waiting.count)
			continue;
		if (session_turn(session) >= 0 || session->terminated_ns)
			return NULL;
		if (session_has_given_up(session))
			return error_new("there is nothing to guard in process %d", brood->root);
	}
}

static struct error *attend(struct session *session, const struct image *agent, bool trusts_seccomp)
{
	struct errand_brief brief = {
		session->exchange,
		agent,
		{ session->learner != NULL, session->exchange->board->stops_by_ptrace,
		  trusts_seccomp },
	};
	__attribute__((cleanup(brood_free))) struct brood brood;
	struct error *err = brood_init(&brood, session->options->attached, &brief);
	if (err)
		return err;
	err = watch(session, &brood);
	session_stop_watching(session);
	bool is_running = exchange_has_members(session->exchange);
	brood.longest_pause_ns = 0;
	struct error *failure = brood_leave(&brood);
	if (!failure && brood.entered_count && !session->options->is_quiet) {
		if (is_running)
			notice("detached, with a pause of %s; the code is as it was",
			       DURATION(brood.longest_pause_ns));
		else
			notice("process %d has ended", brood.root);
	}
	if (err && failure)
		error_print(take(&err));
	return err ? err : failure;
}

static struct error *supervise(const struct profile *profile, const char *executable,
			       const struct supervisor_options *options, bool trusts_seccomp,
			       int lifeline)
{
	AUTO_FREE char *agent_path = NULL;
	AUTO_FD int agent_fd = -1;
	AUTO(image_free) struct image *agent = NULL;
	struct session session;
	struct error *err = program_find_agent(&agent_path, &agent_fd) ?: image_open(agent_path, &agent)
		?: session_open(&session, profile, executable, options->attached, options);
	if (err)
		return err;
	session_listen_to(&session, lifeline);
	err = attend(&session, agent, trusts_seccomp);
	session_finish(&session);
	exchange_release_slots(session.exchange);
	session_free(&session);
	return err;
}

// The supervisor is a child, in a session of its own, and detaches when our end of a pipe closes.
// So the code is restored even if we are killed, and Ctrl-Z cannot catch it with threads held.
bool attach_and_guard(const struct profile *profile, const char *executable,
		      const struct supervisor_options *options, bool trusts_seccomp)
{
	static const int heeded[] = { SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGCHLD };
	sigset_t signals;
	sigemptyset(&signals);
	for (size_t i = 0; i < LENGTH(heeded); i++)
		if (heeded[i] != SIGHUP || signal(SIGHUP, SIG_IGN) != SIG_IGN) // As under nohup.
			sigaddset(&signals, heeded[i]);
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
		sigfillset(&signals);
		sigprocmask(SIG_BLOCK, &signals, NULL);
		struct error *err =
			supervise(profile, executable, options, trusts_seccomp, ends[0]);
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
		notice("the supervisor was killed, so process %d may keep its guards; attach again and detach, to take them out",
		       options->attached);
	return status == 0;
}
