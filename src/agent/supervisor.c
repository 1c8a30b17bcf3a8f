#include "agent/supervisor.h"

#include "agent/shared.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <poll.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

enum {
	STEP_MS = 20,	// How often we see whether the supervisor has been stopped.
	JOIN_MS = 1000, // It has a thread for this alone, so only a swamped machine takes long.
	// A large module takes seconds to read. That may delay a start, but not a request.
	STARTING_PLAN_MS = 5000,
	SERVING_PLAN_MS = 100,
};

static char name[sizeof(((struct sockaddr_un *)0)->sun_path) - sizeof(REQUESTS_SUFFIX)];
static pid_t supervisor; // In our PID namespace.

// The result is the connection, or negative.
static long connect_to(int type, const char *suffix)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	size_t size = stpcpy(stpcpy(address.sun_path + 1, name), suffix) - (char *)&address;
	long fd = SYS(socket, AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK);
	if (fd < 0 || SYS(connect, fd, &address, size) == 0)
		return fd;
	SYS(close, fd);
	return -1;
}

static bool is_stopped(void)
{
	char path[32], text[64] = "";
	snprintf(path, sizeof(path), "/proc/%d/stat", supervisor);
	long fd = SYS(openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
	if (fd < 0)
		return false;
	SYS(read, fd, text, sizeof(text) - 1);
	SYS(close, fd);
	const char *end_of_name = strrchr(text, ')');
	return end_of_name && end_of_name[1] && (end_of_name[2] == 'T' || end_of_name[2] == 't');
}

static bool await_answer(long connection)
{
	for (int waited_ms = 0; waited_ms < JOIN_MS; waited_ms += STEP_MS) {
		if (SYS(poll, (&(struct pollfd){ (int)connection, POLLIN }), 1, STEP_MS) == 1)
			return true;
		if (is_stopped())
			break;
	}
	return false;
}

static bool receive_fds(long connection, int fds[2])
{
	char answer;
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(2 * sizeof(int))];
	} control = { 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ &answer, 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	if (SYS(recvmsg, connection, &message, MSG_CMSG_CLOEXEC) != 1)
		return false;
	if (control.header.cmsg_len == CMSG_LEN(sizeof(int))) // No room for a second descriptor.
		SYS(close, *(int *)CMSG_DATA(&control.header));
	if (control.header.cmsg_len != CMSG_LEN(2 * sizeof(int)))
		return false;
	memcpy(fds, CMSG_DATA(&control.header), 2 * sizeof(int));
	return true;
}

// Once the supervisor has gone, anyone could take its address and hand us code to run.
static bool is_trusted(long connection)
{
	struct ucred peer = { .uid = -1 };
	socklen_t size = sizeof(peer);
	SYS(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size);
	supervisor = peer.pid;
	return peer.uid == 0 || peer.uid == SYS(geteuid);
}

static bool open_shared_memory(void)
{
	long connection = connect_to(SOCK_SEQPACKET, "");
	if (connection < 0)
		return false;
	int fds[2];
	bool has_fds =
		is_trusted(connection) && await_answer(connection) && receive_fds(connection, fds);
	SYS(close, connection);
	return has_fds && shared_open(fds[0], fds[1]);
}

enum admission supervisor_join(const char *setting, const struct module_id *executable)
{
	const char *wanted = strchrnul(setting, ':');
	if (*wanted && strcmp(wanted + 1, module_id_text(executable).text) != 0)
		return NOT_WANTED;
	size_t length = MIN((size_t)(wanted - setting), sizeof(name) - 1);
	memcpy(name, setting, length);
	name[length] = '\0';
	if (!open_shared_memory())
		return NO_SUPERVISOR;
	agent.executable = module_id_hash(executable) % LENGTH(agent.header->has_served);
	enum phase phase = agent.board->phase;
	if (phase == PHASE_TRACE ||
	    (phase != PHASE_OFF && module_id_equal(&agent.board->executable, executable)))
		return ADMITTED;
	shared_close();
	return phase == PHASE_OFF ? NO_SUPERVISOR : NOT_WANTED;
}

void supervisor_await_jumps(void)
{
	for (int waited_ms = 0; agent.phase == PHASE_HELD && waited_ms < JOIN_MS &&
				!agent.header->troubles[TROUBLE_READ_ONLY] && !is_stopped();
	     waited_ms += STEP_MS)
		SYS(poll, NULL, 0, STEP_MS);
}

void supervisor_forget(void)
{
	name[0] = '\0';
}

// Returns minus the errno if the request was not taken.
static long send_request(const struct module_id *id, const char *path)
{
	// Requests are made under the lock on modules, and a thread's stack may be small.
	static struct plan_request request;
	request.id = *id;
	long length = (long)strnlen(path, sizeof(request.path));
	memcpy(request.path, path, length);
	if (!length)
		length = SYS(readlink, "/proc/self/exe", request.path, sizeof(request.path));
	long connection = connect_to(SOCK_DGRAM, REQUESTS_SUFFIX);
	if (connection < 0)
		return -ECONNREFUSED;
	long result = SYS(sendto, connection, &request,
			  offsetof(struct plan_request, path) + MAX(length, 0), MSG_NOSIGNAL);
	SYS(close, connection);
	return result;
}

void supervisor_ask_plan(const struct module_id *id, const char *path)
{
	const struct board *board = agent.board;
	bool is_serving = agent.header->has_served[agent.executable];
	int left_ms = is_serving ? SERVING_PLAN_MS : STARTING_PLAN_MS;
	for (long sent = -EAGAIN; *name && board->phase == PHASE_TRACE;) {
		uint32_t count = board->plan_count;
		if (board_find_plan(board, PHASE_TRACE, id))
			return;
		if (sent == -EAGAIN)
			sent = send_request(id, path);
		if (sent < 0 && sent != -EAGAIN)
			return;
		long woken = SYS(futex, &board->plan_count, FUTEX_WAIT, count,
				 &(struct timespec){ .tv_nsec = STEP_MS * NS_PER_MS });
		left_ms -= woken == -ETIMEDOUT ? STEP_MS : 1;
		if (left_ms <= 0 || (woken == -ETIMEDOUT && is_stopped()))
			supervisor_forget();
	}
}
