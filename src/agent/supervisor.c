#include "agent/supervisor.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

enum {
	// A supervisor that has been stopped must not hold the program for long.
	JOIN_TIMEOUT_S = 2,
	LEARN_TIMEOUT_S = 30, // It may be busy reading a large module for another process.
};

static struct sockaddr_un address = { .sun_family = AF_UNIX };
static size_t address_size;
static int timeout_s;

static bool receive_answer(long connection, int fds[2])
{
	char answer;
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(2 * sizeof(int))];
	} control = { 0 };
	struct msghdr message = {
		.msg_iov = &(struct iovec){ &answer, 1 },
		.msg_iovlen = 1,
		.msg_control = fds ? &control : NULL,
		.msg_controllen = fds ? sizeof(control) : 0,
	};
	long got;
	do
		got = SYS(recvmsg, connection, &message, MSG_CMSG_CLOEXEC);
	while (got == -EINTR);
	if (got == -EAGAIN)
		timeout_s = 0; // Do not wait for it again.
	if (got != 1 || !fds)
		return got == 1;
	if (control.header.cmsg_len == CMSG_LEN(sizeof(int))) // No room for a second descriptor.
		SYS(close, *(int *)CMSG_DATA(&control.header));
	if (control.header.cmsg_len != CMSG_LEN(2 * sizeof(int)))
		return false;
	memcpy(fds, CMSG_DATA(&control.header), 2 * sizeof(int));
	return true;
}

// Once the supervisor has gone, anyone could take its address and hand us code to run.
static bool is_trusted(long connection, uid_t owner)
{
	struct ucred peer = { .uid = -1 };
	socklen_t size = sizeof(peer);
	return SYS(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
	       (peer.uid == 0 || peer.uid == owner);
}

static bool ask(enum board_question question, const struct module_id *id, const char *path,
		int fds[2])
{
	if (!timeout_s)
		return false;
	// Questions are asked under the lock on modules, and a thread's stack may be small.
	static struct board_request request;
	request.version = ABI_VERSION;
	request.question = question;
	request.id = *id;
	memset(request.path, 0, sizeof(request.path));
	if (*path)
		memcpy(request.path, path, strnlen(path, sizeof(request.path) - 1));
	else
		SYS(readlink, "/proc/self/exe", request.path, sizeof(request.path) - 1);

	long connection = SYS(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC);
	if (connection < 0)
		return false;
	struct timeval timeout = { .tv_sec = timeout_s };
	SYS(setsockopt, connection, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof(timeout));
	SYS(setsockopt, connection, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof(timeout));
	bool answered = SYS(connect, connection, &address, address_size) == 0 &&
			is_trusted(connection, SYS(geteuid)) &&
			SYS(sendto, connection, &request, sizeof(request), MSG_NOSIGNAL) > 0 &&
			receive_answer(connection, fds);
	SYS(close, connection);
	return answered;
}

struct shared {
	void *memory;
	size_t size;
};

static struct shared board, slots;

// The kernel would put it just below the libraries, and take up all the room within reach of their
// jumps. There are two places, since the memory that it replaces is still mapped.
static uintptr_t hint_for(size_t size)
{
	const uintptr_t large = (uintptr_t)1 << 29, distance = (uintptr_t)1 << 33;
	uintptr_t first = (uintptr_t)&agent / distance * distance - distance;
	if (size < large || (uintptr_t)&agent < 4 * distance)
		return 0;
	return (uintptr_t)slots.memory == first ? first - distance : first;
}

static struct shared map_whole(int fd, int protection)
{
	long size = SYS(lseek, fd, 0, SEEK_END);
	void *memory = agent_mapped(SYS(mmap, hint_for(size), size, protection, MAP_SHARED, fd));
	if (memory) // Dumping it would fill in every page.
		SYS(madvise, memory, size, MADV_DONTDUMP);
	SYS(close, fd);
	return (struct shared){ memory, size };
}

static void unmap(struct shared shared)
{
	if (shared.memory)
		SYS(munmap, shared.memory, shared.size);
}

static bool map_shared(int board_fd, int slots_fd)
{
	struct shared new_board = map_whole(board_fd, PROT_READ);
	struct shared new_slots = map_whole(slots_fd, PROT_READ | PROT_WRITE);
	bool is_mapped = new_board.memory && new_slots.memory;
	unmap(is_mapped ? board : new_board);
	unmap(is_mapped ? slots : new_slots);
	if (!is_mapped)
		return false;
	board = new_board;
	slots = new_slots;
	agent.board = board.memory;
	agent.slots = slots_at(slots.memory, agent.board);
	agent.slots.header->has_agent = true;
	return true;
}

bool supervisor_join(const char *setting, const struct module_id *executable)
{
	const char *wanted = strchrnul(setting, ':');
	size_t length = MIN((size_t)(wanted - setting), sizeof(address.sun_path) - 1);
	if (*wanted && strcmp(wanted + 1, module_id_text(executable).text) != 0)
		return false;
	memcpy(address.sun_path + 1, setting, length);
	address_size = offsetof(struct sockaddr_un, sun_path) + 1 + length;
	timeout_s = *wanted ? JOIN_TIMEOUT_S : LEARN_TIMEOUT_S;

	int fds[2];
	return ask(ASK_JOIN, executable, "", fds) && map_shared(fds[0], fds[1]);
}

bool supervisor_replace(int board_fd, int slots_fd)
{
	timeout_s = 0; // Its socket may well be in another network namespace.
	return map_shared(board_fd, slots_fd);
}

void supervisor_ask_plan(const struct module_id *id, const char *path)
{
	ask(ASK_PLAN, id, path, NULL);
}
