#include "report/live/top_socket.h"

#include "base/memory.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { LISTEN_BACKLOG = 16 };

static socklen_t socket_address(const struct stat *store, unsigned number, struct sockaddr_un *out)
{
	*out = (struct sockaddr_un){ .sun_family = AF_UNIX };
	int length =
		snprintf(out->sun_path + 1, sizeof(out->sun_path) - 1, "perfguard-top-%jx-%jx-%u",
			 (uintmax_t)store->st_dev, (uintmax_t)store->st_ino, number);
	return offsetof(struct sockaddr_un, sun_path) + 1 + length;
}

static int new_socket(void)
{
	return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
}

// An abstract socket has no permissions, so each end asks who the other is.
static bool peer_is(int fd, uid_t user)
{
	struct ucred peer;
	return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){ sizeof(peer) }) == 0 &&
	       peer.uid == user;
}

int top_socket_listen(const char *store_path)
{
	struct stat store;
	AUTO_FD int fd = stat(store_path, &store) == 0 ? new_socket() : -1;
	for (unsigned number = 0; fd >= 0 && number < TOP_SOCKET_COUNT; number++) {
		struct sockaddr_un name;
		socklen_t size = socket_address(&store, number, &name);
		if (bind(fd, (struct sockaddr *)&name, size) == 0)
			return listen(fd, LISTEN_BACKLOG) == 0 ? take_fd(&fd) : -1;
	}
	return -1;
}

int top_socket_accept(int listener)
{
	AUTO_FD int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	return fd >= 0 && (peer_is(fd, geteuid()) || peer_is(fd, 0)) ? take_fd(&fd) : -1;
}

int top_socket_connect(const char *store_path, unsigned number)
{
	struct stat store;
	if (stat(store_path, &store) < 0)
		return -1;
	struct sockaddr_un name;
	socklen_t size = socket_address(&store, number, &name);
	AUTO_FD int fd = new_socket();
	return fd >= 0 && connect(fd, (struct sockaddr *)&name, size) == 0 &&
			       peer_is(fd, store.st_uid)
		       ? take_fd(&fd)
		       : -1;
}
