#include "report/live/seat.h"

#include "base/memory.h"

#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { MOST_CALLERS = 16 };

static socklen_t name_seat(const struct stat *store, unsigned seat, struct sockaddr_un *out)
{
	*out = (struct sockaddr_un){ .sun_family = AF_UNIX };
	int length =
		snprintf(out->sun_path + 1, sizeof(out->sun_path) - 1, "perfguard-top-%jx-%jx-%u",
			 (uintmax_t)store->st_dev, (uintmax_t)store->st_ino, seat);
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

int seat_take(const char *store_path)
{
	struct stat store;
	AUTO_FD int fd = stat(store_path, &store) == 0 ? new_socket() : -1;
	for (unsigned seat = 0; fd >= 0 && seat < SEAT_COUNT; seat++) {
		struct sockaddr_un name;
		socklen_t size = name_seat(&store, seat, &name);
		if (bind(fd, (struct sockaddr *)&name, size) == 0)
			return listen(fd, MOST_CALLERS) == 0 ? take_fd(&fd) : -1;
	}
	return -1;
}

int seat_admit(int listener)
{
	AUTO_FD int fd = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
	return fd >= 0 && (peer_is(fd, geteuid()) || peer_is(fd, 0)) ? take_fd(&fd) : -1;
}

int seat_call(const char *store_path, unsigned seat)
{
	struct stat store;
	if (stat(store_path, &store) < 0)
		return -1;
	struct sockaddr_un name;
	socklen_t size = name_seat(&store, seat, &name);
	AUTO_FD int fd = new_socket();
	return fd >= 0 && connect(fd, (struct sockaddr *)&name, size) == 0 &&
			       peer_is(fd, store.st_uid)
		       ? take_fd(&fd)
		       : -1;
}
