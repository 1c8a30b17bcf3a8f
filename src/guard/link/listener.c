#include "guard/link/listener.h"

#include "base/clock.h"
#include "base/notice.h"
#include "base/proc.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>

enum { THREAD_STACK_SIZE = 256 << 10 };

static int bind_to(const char *name, const char *suffix, int type)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };
	int length =
		snprintf(address.sun_path + 1, sizeof(address.sun_path) - 1, "%s%s", name, suffix);
	AUTO_FD int fd = socket(AF_UNIX, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address,
			   offsetof(struct sockaddr_un, sun_path) + 1 + length) < 0)
		return -1;
	return take_fd(&fd);
}

static bool is_trusted(const struct listener *listener, const struct ucred *peer)
{
	return peer->uid == geteuid() || proc_descends_from(peer->pid, listener->root);
}

static void admit(const struct listener *listener, int connection)
{
	struct ucred peer;
	socklen_t size = sizeof(peer);
	if (getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0 ||
	    !is_trusted(listener, &peer))
		return;
	int fds[2];
	bool is_admitted = shmem_admit(listener->shmem, fds);
	listener->shmem->joined_count++; // Even if it comes to nothing, the program has started.
	if (!is_admitted)
		return;
	shmem_send_fds(connection, fds, LENGTH(fds));
	close(fds[0]);
	close(fds[1]);
}

// Until the socket is shut down. A blocked accept would hold a descriptor's number all the while.
static void *admit_all(void *argument)
{
	const struct listener *listener = argument;
	for (struct pollfd joins = { listener->joins, POLLIN | POLLRDHUP };
	     poll(&joins, 1, -1) < 0 || !(joins.revents & POLLRDHUP);) {
		AUTO_FD int connection = accept4(listener->joins, NULL, NULL, SOCK_CLOEXEC);
		if (connection >= 0) {
			admit(listener, connection);
		} else if (errno == EMFILE || errno == ENFILE) {
			NOTICE_ONCE(
				"perfguard has no descriptor to spare, so a new process may go unguarded. Raise the limit on open files (ulimit -n).");
			poll(NULL, 0, 5); // The socket stays ready, and we would spin.
		}
	}
	return NULL;
}

static int start_thread(struct listener *listener)
{
	sigset_t all;
	sigfillset(&all);
	pthread_attr_t attributes;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
	int code = pthread_attr_setsigmask_np(&attributes, &all)
			   ?: pthread_create(&listener->thread, &attributes, admit_all, listener);
	pthread_attr_destroy(&attributes);
	return code;
}

struct error *listener_open(struct shmem *shmem, pid_t root, struct listener **out)
{
	AUTO_FREE struct listener *listener = xcalloc(1, sizeof(*listener));
	*listener = (struct listener){ shmem, root };
	uint64_t nonce;
	if (getrandom(&nonce, sizeof(nonce), GRND_NONBLOCK) != sizeof(nonce))
		nonce = clock_now_ns();
	snprintf(listener->address, sizeof(listener->address), "perfguard-%d-%" PRIx64, getpid(),
		 nonce);
	bool traces = shmem->board->ring_count;
	AUTO_FD int joins = listener->joins = bind_to(listener->address, "", SOCK_SEQPACKET);
	AUTO_FD int requests =
		traces ? bind_to(listener->address, REQUESTS_SUFFIX, SOCK_DGRAM) : -1;
	if (joins < 0 || listen(joins, SOMAXCONN) < 0 ||
	    (traces && setsockopt(requests, SOL_SOCKET, SO_PASSCRED, &(int){ 1 }, sizeof(int)) < 0))
		return error_hint(error_os(errno, "cannot open a Unix socket for the agent"),
				  "Raise the limit on open files (ulimit -n).");
	int code = start_thread(listener);
	if (code)
		return error_hint(error_os(code, "cannot start a thread"),
				  "Raise the limit on processes (ulimit -u).");
	take_fd(&joins);
	listener->requests = take_fd(&requests);
	*out = take(&listener);
	return NULL;
}

void listener_free(struct listener *listener)
{
	if (!listener)
		return;
	shutdown(listener->joins, SHUT_RDWR);
	pthread_join(listener->thread, NULL);
	close_fd(&listener->joins);
	close_fd(&listener->requests);
	free(listener);
}

// Returns false if there is none.
static bool receive_request(const struct listener *listener, struct plan_request *request,
			    struct ucred *peer)
{
	// Just room for the credentials, which come first, so that no descriptor can be sent to us.
	union {
		struct cmsghdr header;
		char room[CMSG_SPACE(sizeof(struct ucred))];
	} control = { 0 };
	*request = (struct plan_request){ 0 };
	struct msghdr message = { .msg_iov = &(struct iovec){ request, sizeof(*request) - 1 },
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	if (recvmsg(listener->requests, &message, MSG_DONTWAIT) < 0 ||
	    control.header.cmsg_type != SCM_CREDENTIALS)
		return false;
	memcpy(peer, CMSG_DATA(&control.header), sizeof(*peer));
	return true;
}

bool listener_next_request(const struct listener *listener, struct plan_request *request,
			   pid_t *asker)
{
	enum { MOST_SKIPPED = 64 }; // Anyone may send them.
	struct ucred peer;
	for (int i = 0; i < MOST_SKIPPED && receive_request(listener, request, &peer); i++) {
		*asker = peer.pid;
		if (is_trusted(listener, &peer))
			return true;
	}
	return false;
}
