#include "base/witness.h"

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

#define WITNESS_NAME "signal-witness"
#define WITNESS_OPTION "--be-" WITNESS_NAME
#define PATIENCE_NS (500 * NS_PER_MS)
// A service manager ends its main process first, and then the rest of the cgroup one by one.
#define CGROUP_KILL_NS (20 * NS_PER_MS)

// All the descriptors that the witness inherits.
enum { SOCKET_FD, LIFELINE_FD, EXECUTABLE_FD };

// Signals of one number from one sender, which the witness has had and we have yet to read.
struct sighting {
	uint32_t number, sender;
	int32_t code;
	uint32_t count;
	bool is_spent;
};

static struct {
	int socket, lifeline;
	bool owes_answer;
	VEC(struct sighting) sightings;
} witness = { .socket = -1, .lifeline = -1 };

// Answers each byte with the signals that have come since the last, and then with that byte.
// As a constructor, it needs nothing of the main function of whatever links this file.
__attribute__((constructor)) static void serve_if_witness(int argc, char **argv)
{
	if (argc != 2 || strcmp(argv[1], WITNESS_OPTION) != 0)
		return;
	prctl(PR_SET_NAME, WITNESS_NAME);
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

// A kill by name must miss the witness, or it would pass for the group's and be lost. pidof and
// killall go by the executable as well as the name, so the dynamic loader is that executable.
static _Noreturn void become_witness(const char *loader)
{
	// Unlike the end of the socket, this also ends a witness that is stopped.
	fcntl(LIFELINE_FD, F_SETOWN, getpid());
	fcntl(LIFELINE_FD, F_SETSIG, SIGKILL);
	fcntl(LIFELINE_FD, F_SETFL, O_ASYNC);
	_Static_assert(EXECUTABLE_FD == 2, "the path below names it");
	if (open("/proc/self/exe", O_RDONLY) == EXECUTABLE_FD)
		execl(loader, WITNESS_NAME, "/proc/self/fd/2", WITNESS_OPTION, NULL);
	_exit(EXIT_FAILURE);
}

struct spawn {
	const char *loader;
	int socket, lifeline;
	unsigned long clone_flags;
	sem_t done;
};

// The process in the middle also proves that the limit on processes leaves room for the program.
static void fork_twice(const struct spawn *spawn)
{
	pid_t middle = fork();
	if (middle == 0) {
		// The lifeline was opened after the socket, so it is not in the socket's place.
		dup2(spawn->socket, SOCKET_FD);
		dup2(spawn->lifeline, LIFELINE_FD);
		closefrom(EXECUTABLE_FD);
		fcntl(SOCKET_FD, F_SETFD, 0);
		fcntl(LIFELINE_FD, F_SETFD, 0);
		if (syscall(SYS_clone, spawn->clone_flags | SIGCHLD, 0, 0, 0, 0) == 0)
			become_witness(spawn->loader);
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

static void *be_parent(void *context)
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
	if (pthread_create(&thread, NULL, be_parent, spawn) == 0)
		TEMP_FAILURE_RETRY(sem_wait(&spawn->done));
}

void witness_start(void)
{
	Dl_info loader;
	int ends[2];
	if (witness.socket >= 0 || !dladdr((void *)getauxval(AT_BASE), &loader) ||
	    socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return;
	AUTO_FD int socket = ends[0], its_socket = ends[1];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return;
	AUTO_FD int its_lifeline = ends[0];
	witness.lifeline = ends[1];
	witness.socket = socket;
	socket = -1;
	struct spawn spawn = { loader.dli_fname, its_socket, its_lifeline };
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

static bool is_sighting_of(const struct sighting *seen, const struct signalfd_siginfo *signal)
{
	return seen->number == signal->ssi_signo && seen->sender == signal->ssi_pid &&
	       seen->code == signal->ssi_code;
}

static struct sighting *find_sighting(const struct signalfd_siginfo *signal)
{
	VEC_EACH(seen, &witness.sightings)
		if (is_sighting_of(seen, signal))
			return seen;
	return NULL;
}

static void add_sighting(const struct signalfd_siginfo *signal)
{
	struct sighting *seen = find_sighting(signal);
	if (seen) {
		seen->count++;
		seen->is_spent = false;
	} else {
		vec_push(&witness.sightings,
			 { signal->ssi_signo, signal->ssi_pid, signal->ssi_code, 1 });
	}
}

// Returns whether the whole of it came in time.
static bool receive_answer(int64_t patience_ns)
{
	int64_t deadline_ns = clock_now_ns() + patience_ns;
	while (witness.owes_answer) {
		struct timespec left = clock_timespec(MAX(deadline_ns - clock_now_ns(), 0));
		struct signalfd_siginfo signal;
		if (ppoll(&(struct pollfd){ witness.socket, POLLIN }, 1, &left, NULL) <= 0)
			return false;
		ssize_t size = recv(witness.socket, &signal, sizeof(signal), 0);
		if (size <= 0)
			return false;
		if (size == sizeof(signal))
			add_sighting(&signal);
		else
			witness.owes_answer = false;
	}
	return true;
}

static bool ask(void)
{
	// A witness that is late holds us up only once, and what it then says is out of date.
	if (witness.owes_answer) {
		bool has_caught_up = receive_answer(0);
		witness.sightings.count = 0;
		if (!has_caught_up)
			return false;
	}
	wait_for_group_kills();
	witness.owes_answer = send(witness.socket, "", 1, MSG_NOSIGNAL | MSG_DONTWAIT) == 1;
	return witness.owes_answer && receive_answer(PATIENCE_NS);
}

// Keeps only the sightings that a signal still to be read could match.
static void strike_off(const struct signalfd_siginfo *signal)
{
	sigset_t pending;
	wait_for_group_kills();
	sigpending(&pending);
	size_t kept = 0;
	VEC_EACH(seen, &witness.sightings) {
		if ((int)seen->number >= SIGRTMIN) {
			seen->count -= is_sighting_of(seen, signal);
		} else if (seen->number == signal->ssi_signo) {
			// Two standard signals can merge in the witness, though we read the first
			// before the second came. So one sighting serves for two in a row.
			seen->count = !seen->is_spent;
			seen->is_spent = true;
		}
		if (seen->count && sigismember(&pending, (int)seen->number))
			witness.sightings.items[kept++] = *seen;
	}
	witness.sightings.count = kept;
}

enum signal_scope witness_scope(const struct signalfd_siginfo *signal)
{
	if (!ask())
		return SCOPE_UNKNOWN;
	if (signal->ssi_signo == SIGTERM && !find_sighting(signal)) {
		struct timespec delay = clock_timespec(CGROUP_KILL_NS);
		nanosleep(&delay, NULL);
		if (!ask())
			return SCOPE_UNKNOWN;
	}
	enum signal_scope scope = find_sighting(signal) ? SCOPE_GROUP : SCOPE_PROCESS;
	strike_off(signal);
	return scope;
}
