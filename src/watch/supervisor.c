#include "watch/supervisor.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/notice.h"
#include "launch/guards.h"
#include "watch/ptrace.h"
#include "watch/verdict.h"
#include "watch/watchdog.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define CHORES_NS (NS_PER_S / 2)
#define FLUSH_NS (10 * NS_PER_S)
// A launcher may exit before the program that it started has reached the agent.
#define STRAGGLER_NS (3 * NS_PER_S)
#define LATE_NS (2 * NS_PER_MS)
#define PATIENCE_MS 5000

enum message {
	END_REQUESTED = 'e',
	EXITED = 'x',
};

struct session {
	const struct profile *profile;
	struct exchange *exchange;
	struct store *store;
	struct recorder *recorder;
	struct watchdog *watchdog;
	enum perf_access perf;
	int control, signals;
	int sources; // An epoll set of those two and the exchange's listener.
	int64_t slack_ns;
	pid_t starter;
	int64_t starter_gone_ns; // When the program that it started ended; 0 until then.
	int64_t deadline_ns;	 // When to leave in any case; 0 for never.
	bool starter_becomes_program, is_done;
};

static void point_at_nothing(int fd)
{
	AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
	dup2(null, fd);
}

// The program's descriptors are not ours to hold: whoever reads its output waits for all to close.
static void leave_starter(int control, int agent_fd)
{
	setsid();
	prctl(PR_SET_NAME, "perfguard-watch");
	signal(SIGCHLD, SIG_DFL);
	point_at_nothing(STDIN_FILENO);
	point_at_nothing(STDOUT_FILENO);
	AUTO_VEC u32_vec fds = proc_list("/proc/self/fd");
	VEC_EACH(fd, &fds)
		if (*fd > STDERR_FILENO && (int)*fd != control && (int)*fd != agent_fd)
			close((int)*fd);
	unsetenv("DEBUGINFOD_URLS"); // A download would hold up the notices; `report` asks instead.
}

// The soft limit was chosen for the program, and we hold a descriptor for each of its modules.
static void allow_all_descriptors(void)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
}

static struct error *open_store(struct session *session, const struct supervisor_options *options,
				const struct run_facts *run)
{
	struct error *err =
		store_open_to_write(options->store_path, options->store_cap, &session->store)
			?: store_begin_run(session->store, run);
	// A lock or a full disk may pass, and is no reason to keep the program from starting.
	if (err && err->code == EAGAIN)
		error_free(take(&err));
	return err;
}

static bool needs_invitation(void)
{
	char scope[8];
	return file_read_into(scope, sizeof(scope), "/proc/sys/kernel/yama/ptrace_scope") &&
	       scope[0] == '1';
}

static struct error *open_session(struct session *session, const struct program *program,
				  const struct supervisor_options *options,
				  const struct run_facts *run)
{
	const struct profile *profile = session->profile;
	struct error *err = exchange_open(profile->types.count + profile->loops.count, false,
					  &session->exchange);
	if (err)
		return err;
	enum perf_access perf = session->perf = perf_probe();
	session->exchange->root = session->starter;
	session->exchange->board->stops_by_ptrace = perf == PERF_REFUSED && ptrace_probe();
	session->exchange->board->ptracer = needs_invitation() ? getpid() : 0;
	session->exchange->is_injected = options->injected;
	err = guards_post(session->exchange, profile, program->path, true) ?: open_store(session, options, run)
		?: recorder_start(&(struct recorder_options){ profile, session->store, *run, options->names_peers, options->is_quiet }, &session->recorder);
	if (err)
		return err;
	if (!session->store->run) // Have the recorder try again, and say what is wrong.
		recorder_add_counts(session->recorder, NULL, 0, 0);
	session->watchdog = watchdog_new(session->exchange, profile, session->recorder, perf,
					 options->names_peers);
	sigset_t wanted;
	sigemptyset(&wanted);
	sigaddset(&wanted, SIGTERM);
	sigaddset(&wanted, SIGCONT);
	session->signals = signalfd(-1, &wanted, SFD_CLOEXEC | SFD_NONBLOCK);
	session->sources = epoll_create1(EPOLL_CLOEXEC);
	if (session->signals < 0 || session->sources < 0)
		return error_hint(error_os(errno, "cannot start the supervisor"),
				  "Raise the limit on open files (ulimit -n).");
	return NULL;
}

// The agent has checked that it is in the profile's program.
static bool admit_all(const struct board_request *request, pid_t asker, void *context)
{
	return true;
}

static bool has_ended(const struct session *session, int64_t now_ns)
{
	return session->starter_gone_ns && !exchange_has_members(session->exchange) &&
	       (session->exchange->joined_count ||
		now_ns - session->starter_gone_ns > STRAGGLER_NS);
}

// An agent that cannot map the slots has no way to say so, but the lock that it was sent lapses.
static void report_troubles(const struct session *session)
{
	const struct exchange *exchange = session->exchange;
	exchange_report_troubles(exchange);
	if (exchange->joined_count && !exchange->slots.header->has_agent &&
	    !exchange_has_members(exchange))
		NOTICE_ONCE(
			"the agent could not take the shared memory, so the program goes unguarded. Raise its limits on open files and address space (ulimit -n, -v), and allow it recvmsg.");
}

static void hear_starter(struct session *session)
{
	char message;
	ssize_t got = recv(session->control, &message, 1, MSG_DONTWAIT);
	if (got == 1 && message == END_REQUESTED) {
		watchdog_note_end_request(session->watchdog);
		return;
	}
	if (got == 1) {
		session->starter_gone_ns = clock_now_ns();
		if (!session->exchange->joined_count)
			notice("the command has ended, and the profile's program, %s, has not started; unless it does so now, nothing is guarded",
			       session->profile->modules.items[0].path);
		session->is_done = has_ended(session, session->starter_gone_ns);
		if (session->is_done)
			return; // The starter waits until we have written everything and exited.
		point_at_nothing(STDERR_FILENO);
	}
	close_fd(&session->control);
}

// Returns whether we had been stopped.
static bool hear_signals(struct session *session)
{
	bool was_stopped = false;
	for (struct signalfd_siginfo signal; read(session->signals, &signal, sizeof(signal)) > 0;) {
		was_stopped |= signal.ssi_signo == SIGCONT;
		// A service manager sends it to every process at once, so see the program out
		// first.
		if (signal.ssi_signo == SIGTERM) {
			watchdog_note_end_request(session->watchdog);
			session->deadline_ns = clock_now_ns() + CHORES_NS;
		}
	}
	return was_stopped;
}

static void listen_to(const struct session *session, int fd)
{
	epoll_ctl(session->sources, EPOLL_CTL_ADD, fd,
		  &(struct epoll_event){ EPOLLIN, { .fd = fd } });
}

// Returns the descriptor that is ready, or -1.
static int wait_for_source(struct session *session, int64_t timeout_ns, int64_t slack_ns)
{
	if (slack_ns != session->slack_ns)
		prctl(PR_SET_TIMERSLACK, MAX(slack_ns, 1));
	session->slack_ns = slack_ns;
	// epoll_wait is the cheaper, but counts in milliseconds.
	struct timespec timeout = clock_timespec(timeout_ns);
	if (!slack_ns && ppoll(&(struct pollfd){ session->sources, POLLIN }, 1, &timeout, NULL) < 1)
		return -1;
	struct epoll_event event;
	int timeout_ms = slack_ns ? (int)((timeout_ns + NS_PER_MS / 2) / NS_PER_MS) : 0;
	return epoll_wait(session->sources, &event, 1, timeout_ms) == 1 ? event.data.fd : -1;
}

static void sleep_until(struct session *session, struct wake wake)
{
	int64_t asleep_ns = clock_now_ns();
	int ready = wait_for_source(session, MAX(wake.at_ns - asleep_ns, 0), wake.slack_ns);
	int64_t due_ns = MAX(wake.at_ns, asleep_ns) + wake.slack_ns, now_ns = clock_now_ns();
	bool is_late = now_ns - due_ns > LATE_NS;
	// Whoever stopped us alone did not hold up the program.
	bool was_stopped = (is_late || ready == session->signals) && hear_signals(session);
	// A freeze may have begun at any time in our sleep, which can be longer than a threshold.
	if (is_late && !was_stopped)
		watchdog_note_late_wake(session->watchdog,
					now_ns - due_ns >= FROZEN_NS ? asleep_ns : due_ns, now_ns);
	if (ready == session->exchange->listener)
		exchange_serve(session->exchange, admit_all, NULL);
	else if (ready >= 0 && ready == session->control)
		hear_starter(session);
}

static void supervise(struct session *session)
{
	int64_t next_chores_ns = 0, next_flush_ns = clock_now_ns() + NS_PER_S;
	listen_to(session, session->exchange->listener);
	listen_to(session, session->control);
	listen_to(session, session->signals);
	while (!session->is_done) {
		struct wake wake = watchdog_run(session->watchdog);
		int64_t wake_ns = wake.at_ns;
		if (wake_ns >= next_flush_ns) {
			watchdog_flush_counts(session->watchdog);
			next_flush_ns = wake_ns + FLUSH_NS;
		}
		if (wake_ns >= next_chores_ns) {
			report_troubles(session);
			// With --exec, or once it is killed, the starter cannot tell us.
			if (!session->starter_gone_ns && session->control < 0 &&
			    !proc_is_alive(session->starter, session->starter))
				session->starter_gone_ns = wake_ns;
			session->is_done = has_ended(session, wake_ns) ||
					   (session->deadline_ns && wake_ns > session->deadline_ns);
			// It has daemonised, and whoever reads its output waits for all to close.
			if (session->starter_becomes_program && session->starter_gone_ns &&
			    !session->is_done) {
				point_at_nothing(STDERR_FILENO);
				session->starter_becomes_program = false; // Once is enough.
			}
			next_chores_ns = wake_ns + CHORES_NS;
		}
		if (!session->is_done)
			sleep_until(session, wake);
	}
}

static int run_supervisor(struct session *session, const struct program *program,
			  const struct supervisor_options *options)
{
	const struct profile_module *executable = &session->profile->modules.items[0];
	struct module_id_text id = module_id_text(&executable->id);
	struct error *err = open_session(
		session, program, options,
		&(struct run_facts){ clock_ns(CLOCK_REALTIME), executable->path, id.text });
	if (err) {
		error_print(err);
		return EXIT_FAILURE;
	}
	struct supervisor ready = { .pid = getpid() };
	snprintf(ready.setting, sizeof(ready.setting), "%s:%s", session->exchange->address,
		 id.text);
	send(session->control, &ready, sizeof(ready), MSG_NOSIGNAL);
	// The program is about to ask for the slots, and the next step can take a while.
	poll(&(struct pollfd){ session->exchange->listener, POLLIN }, 1, 20);
	exchange_serve(session->exchange, admit_all, NULL);
	AUTO_FD int perf_hooks = session->perf == PERF_REFUSED ? -1 : perf_keep_ready();

	supervise(session);
	report_troubles(session);
	watchdog_finish(session->watchdog);
	recorder_stop(session->recorder);
	store_close(session->store);
	watchdog_free(session->watchdog);
	exchange_free(session->exchange);
	return EXIT_SUCCESS;
}

bool supervisor_start(const struct program *program, const struct profile *profile,
		      const struct supervisor_options *options, struct supervisor *out)
{
	int ends[2];
	struct session session = { .profile = profile,
				   .starter = options->injected ?: getpid(),
				   .starter_becomes_program = options->starter_becomes_program };
	pid_t middle =
		socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0 ? -1 : fork();
	// Forked twice, so that with --exec the program does not find a child that it never had.
	pid_t child = middle == 0 ? fork() : middle;
	if (child < 0)
		error_print(error_hint(
			error_os(errno, "cannot start the supervisor"),
			"Raise the limits on processes and open files (ulimit -u, -n)."));
	if (child == 0) {
		session.control = ends[1];
		allow_all_descriptors();
		leave_starter(session.control, program->agent_fd);
		_exit(run_supervisor(&session, program, options));
	}
	if (middle == 0)
		_exit(EXIT_SUCCESS);
	if (middle < 0)
		return false;
	close(ends[1]);
	waitpid(middle, NULL, 0);
	bool is_ready = recv(ends[0], out, sizeof(*out), 0) == sizeof(*out);
	out->control = ends[0];
	return is_ready;
}

void supervisor_tell_end_requested(const struct supervisor *supervisor)
{
	send(supervisor->control, &(char){ END_REQUESTED }, 1, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void supervisor_tell_exited(const struct supervisor *supervisor)
{
	if (send(supervisor->control, &(char){ EXITED }, 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1)
		poll(&(struct pollfd){ supervisor->control, POLLIN }, 1, PATIENCE_MS);
}
