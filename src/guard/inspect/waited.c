#include "guard/inspect/waited.h"

#include "base/file.h"
#include "base/text.h"

#include <poll.h>
#include <sys/syscall.h>

enum { MOST_POLLED = 16 }; // With more, it is a loop's wait, and for no one thing.

// Those whose first argument is a descriptor.
static const long calls_on_fd[] = {
	SYS_read,	    SYS_readv,	   SYS_pread64,	 SYS_preadv,	      SYS_preadv2,
	SYS_write,	    SYS_writev,	   SYS_pwrite64, SYS_pwritev,	      SYS_pwritev2,
	SYS_recvfrom,	    SYS_recvmsg,   SYS_recvmmsg, SYS_sendto,	      SYS_sendmsg,
	SYS_sendmmsg,	    SYS_sendfile,  SYS_splice,	 SYS_connect,	      SYS_ioctl,
	SYS_fsync,	    SYS_fdatasync, SYS_syncfs,	 SYS_sync_file_range, SYS_fallocate,
	SYS_ftruncate,	    SYS_flock,	   SYS_fcntl,	 SYS_getdents64,      SYS_close,
	SYS_copy_file_range
};
static const long polls[] = { SYS_poll, SYS_ppoll }, selects[] = { SYS_select, SYS_pselect6 },
		  epolls[] = { SYS_epoll_wait, SYS_epoll_pwait, SYS_epoll_pwait2 };

static void add_polled(pid_t tid, const uint64_t *arguments, u32_vec *fds)
{
	struct pollfd list[MOST_POLLED + 1];
	size_t size = MIN((uint32_t)arguments[1], LENGTH(list)) * sizeof(*list);
	size = proc_read_memory(tid, arguments[0], list, size);
	for (size_t i = 0; i < size / sizeof(*list); i++)
		if (list[i].fd >= 0)
			vec_push(fds, list[i].fd);
}

static void add_selected(pid_t tid, const uint64_t *arguments, u32_vec *fds)
{
	unsigned count = MIN((uint32_t)arguments[0], FD_SETSIZE);
	fd_set reading = { 0 }, writing = { 0 };
	proc_read_memory(tid, arguments[1], &reading, (count + 7) / 8);
	proc_read_memory(tid, arguments[2], &writing, (count + 7) / 8);
	for (unsigned fd = 0; fd < count; fd++)
		if (FD_ISSET(fd, &reading) || FD_ISSET(fd, &writing))
			vec_push(fds, fd);
}

static void add_epolled(pid_t tid, const uint64_t *arguments, u32_vec *fds)
{
	char text[4096];
	file_read_into(text, sizeof(text), "/proc/%d/fdinfo/%d", tid, (int)arguments[0]);
	for (char *at = text; (at = strstr(at, "tfd:"));)
		vec_push(fds, strtoul(at + strlen("tfd:"), &at, 10));
}

static u32_vec list_fds(pid_t tid, const struct thread_snapshot *snapshot)
{
	u32_vec fds = { 0 };
	if (thread_is_blocked_in(snapshot, calls_on_fd, LENGTH(calls_on_fd)))
		vec_push(&fds, (uint32_t)snapshot->arguments[0]);
	else if (thread_is_blocked_in(snapshot, polls, LENGTH(polls)))
		add_polled(tid, snapshot->arguments, &fds);
	else if (thread_is_blocked_in(snapshot, selects, LENGTH(selects)))
		add_selected(tid, snapshot->arguments, &fds);
	else if (thread_is_blocked_in(snapshot, epolls, LENGTH(epolls)))
		add_epolled(tid, snapshot->arguments, &fds);
	return fds;
}

// Beside what it wants, a poll often has a descriptor by which it can be woken, which comes first.
struct waited_file waited_file(pid_t pid, pid_t tid, const struct thread_snapshot *snapshot,
			       int client_fd)
{
	AUTO_VEC u32_vec fds = list_fds(tid, snapshot);
	if (fds.count > MOST_POLLED)
		return (struct waited_file){ 0 };
	struct waited_file chosen = { 0 };
	size_t sockets = 0;
	VEC_EACH(fd, &fds) {
		AUTO_FREE char *link = file_read_link("/proc/%d/task/%d/fd/%u", pid, tid, *fd);
		if (!link || (fds.count > 1 && (int)*fd == client_fd))
			continue;
		bool is_socket = text_starts_with(link, "socket:");
		sockets += is_socket;
		if (is_socket || !sockets) {
			free(chosen.link);
			chosen = (struct waited_file){ take(&link), (int)*fd };
		}
	}
	chosen.is_sure = fds.count == 1 || sockets == 1;
	if (!chosen.is_sure && (sockets || thread_is_blocked_in(snapshot, epolls, LENGTH(epolls))))
		free(take(&chosen.link));
	return chosen;
}
