#include "base/signal_scope.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/vec.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define LISTENER_NAME "signal-listener"
#define LISTENER_OPTION "--be-" LISTENER_NAME
#define TIMEOUT_NS (500 * NS_PER_MS)
// A service manager ends its main process first, and then the rest of the cgroup one by one.
#define CGROUP_KILL_NS (20 * NS_PER_MS)

// All the descriptors that the listener inherits.
enum { SOCKET_FD, DEATH_PIPE_FD, EXECUTABLE_FD };

// Signals of one number from one sender, which the listener has had and we have yet to read.
struct seen_signal {
	uint32_t number, sender;
	int32_t code;
	uint32_t count;
	bool was_matched;
};

static struct {
	int socket, death_pipe;
	bool is_reply_pending;
	VEC(struct seen_signal) seen;
} listener = { .socket = -1, .death_pipe = -1 };

// Answers each byte with the signals that have come since the last, and then with that byte.
// As a constructor, it needs nothing of the main function of whatever links this file.
__attribute__((constructor)) static void serve_if_listener(int argc, char **argv)
{
	if (argc != 2 || strcmp(argv[1], LISTENER_OPTION) != 0)
		return;
	prctl(PR_SET_NAME, LISTENER_NAME);
	sigset_t all;
	sigfillset(&all);
	int signals = signalfd(-1, &all, SFD_NONBLOCK);
	for (char byte; signals >= 0 && recv(SOCKET_FD, &byte, 1, 0) == 1;) {
		for (struct signalfd_siginfo signal; read(signals, &signal, sizeof(signal)) > 0;)
			send(SOCKET_FD, &signal, sizeof(signal), MSG_NOSIGNAL);
		send(SOCKET_FD, &byte, 1, MSG_NOSIGNAL);
	}
	_exit(EXIT_SUCCESS);
}

// A kill by name must miss the listener, or we would take the signal for the group's, and not pass
// it on. pidof and killall also go by the executable, so we make that the dynamic loader.
static _Noreturn void become_listener(const char *loader)
{
	// The kernel sends SIGKILL when our end of the pipe closes. That also ends a listener that
	// is stopped, which would never see the socket close.
	fcntl(DEATH_PIPE_FD, F_SETOWN, getpid());
	fcntl(DEATH_PIPE_FD, F_SETSIG, SIGKILL);
	fcntl(DEATH_PIPE_FD, F_SETFL, O_ASYNC);
	_Static_assert(EXECUTABLE_FD == 2, "the path below names it");
	if (open("/proc/self/exe", O_RDONLY) == EXECUTABLE_FD)
		execl(loader, LISTENER_NAME, "/proc/self/fd/2", LISTENER_OPTION, NULL);
	_exit(EXIT_FAILURE);
}

struct spawn {
	const char *loader;
	int socket, death_pipe;
	unsigned long clone_flags;
	sem_t done;
};

// The process in the middle also proves that the limit on processes leaves room for the program.
static void fork_twice(const struct spawn *spawn)
{
	pid_t middle = fork();
	if (middle == 0) {
		// The pipe was opened after the socket, so it is not in the socket's place.
		dup2(spawn->socket, SOCKET_FD);
		dup2(spawn->death_pipe, DEATH_PIPE_FD);
		closefrom(EXECUTABLE_FD);
		fcntl(SOCKET_FD, F_SETFD, 0);
		fcntl(DEATH_PIPE_FD, F_SETFD, 0);
		if (syscall(SYS_clone, spawn->clone_flags | SIGCHLD, 0, 0, 0, 0) == 0)
			become_listener(spawn->loader);
		_exit(EXIT_SUCCESS);
	}
	if (middle > 0)
		waitpid(middle, NULL, 0);
}

static void spawn_as_orphan(const struct spawn *spawn)
{
	int is_subreaper = 0;
	prctl(PR_GET_CHILD_SUBREAPER, &is_subreaper);
	prctl(PR_SET_CHILD_SUBREAPER, 0);
	fork_twice(spawn);
	prctl(PR_SET_CHILD_SUBREAPER, is_subreaper);
}

static void *run_parent_thread(void *context)
{
	struct spawn *spawn = context;
	fork_twice(spawn);
	sem_post(&spawn->done);
	// If this thread ended, the main one would inherit its child.
	for (;;)
		pause();
	return NULL;
}

// PID 1 would adopt an orphan, and list it beside the program.
static void spawn_under_thread(struct spawn *spawn)
{
	spawn->clone_flags = CLONE_PARENT;
	sem_init(&spawn->done, 0, 0);
	pthread_t thread;
	if (pthread_create(&thread, NULL, run_parent_thread, spawn) == 0)
		TEMP_FAILURE_RETRY(sem_wait(&spawn->done));
}

void signal_scope_start(void)
{
	Dl_info loader;
	int ends[2];
	if (listener.socket >= 0 || !dladdr((void *)getauxval(AT_BASE), &loader) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	AUTO_FD int socket = ends[0], its_socket = ends[1];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	AUTO_FD int its_death_pipe = ends[0];
	listener.death_pipe = ends[1];
	listener.socket = socket;
	socket = -1;
	struct spawn spawn = { loader.dli_fname, its_socket, its_death_pipe };
	if (getpid() == 1)
		spawn_under_thread(&spawn);
	else
		spawn_as_orphan(&spawn);
}

// The kernel signals a group's members one at a time, but holds tasklist_lock for reading
// throughout. setpgid takes that lock for writing before it finds that there is no such process.
static void wait_for_group_kills(void)
{
	setpgid(-1, 1);
}

static bool is_same_signal(const struct seen_signal *seen, const struct signalfd_siginfo *signal)
{
	return seen->number == signal->ssi_signo && seen->sender == signal->ssi_pid &&
	       seen->code == signal->ssi_code;
}

static struct seen_signal *find_seen(const struct signalfd_siginfo *signal)
{
	VEC_EACH(seen, &listener.seen)
		if (is_same_signal(seen, signal))
			return seen;
	return NULL;
}

static void add_seen(const struct signalfd_siginfo *signal)
{
	struct seen_signal *seen = find_seen(signal);
	if (seen) {
		seen->count++;
		seen->was_matched = false;
	} else {
		vec_push(&listener.seen,
			 { signal->ssi_signo, signal->ssi_pid, signal->ssi_code, 1 });
	}
}

// Returns whether all of the reply came in time.
static bool receive_reply(int64_t timeout_ns)
{
	int64_t deadline_ns = clock_now_ns() + timeout_ns;
	while (listener.is_reply_pending) {
		struct timespec left = clock_timespec(MAX(deadline_ns - clock_now_ns(), 0));
		struct signalfd_siginfo signal;
		if (ppoll(&(struct pollfd){ listener.socket, POLLIN }, 1, &left, NULL) <= 0)
			return false;
		ssize_t size = recv(listener.socket, &signal, sizeof(signal), 0);
		if (size <= 0)
			return false;
		if (size == sizeof(signal))
			add_seen(&signal);
		else
			listener.is_reply_pending = false;
	}
	return true;
}

static bool query_listener(void)
{
	// A listener that is late holds us up only once, and what it then says is out of date.
	if (listener.is_reply_pending) {
		bool has_caught_up = receive_reply(0);
		listener.seen.count = 0;
		if (!has_caught_up)
			return false;
	}
	wait_for_group_kills();
	listener.is_reply_pending = send(listener.socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
	return listener.is_reply_pending && receive_reply(TIMEOUT_NS);
}

// Keeps only the entries that a signal still to be read could match.
static void consume(const struct signalfd_siginfo *signal)
{
	sigset_t pending;
	wait_for_group_kills();
	sigpending(&pending);
	VEC_EACH(seen, &listener.seen) {
		if ((int)seen->number >= SIGRTMIN) {
			seen->count -= is_same_signal(seen, signal);
		} else if (seen->number == signal->ssi_signo) {
			// Two standard signals can merge in the listener, though we read the first
			// before the second came. So one entry serves for two in a row.
			seen->count = !seen->was_matched;
			seen->was_matched = true;
		}
	}
	vec_keep_if(seen, &listener.seen, seen->count && sigismember(&pending, (int)seen->number));
}

enum signal_scope signal_scope_of(const struct signalfd_siginfo *signal)
{
	if (!query_listener())
		return SCOPE_UNKNOWN;
	if (signal->ssi_signo == SIGTERM && !find_seen(signal)) {
		struct timespec delay = clock_timespec(CGROUP_KILL_NS);
		nanosleep(&delay, NULL);
		if (!query_listener())
			return SCOPE_UNKNOWN;
	}
	enum signal_scope scope = find_seen(signal) ? SCOPE_GROUP : SCOPE_PROCESS;
	consume(signal);
	return scope;
}
