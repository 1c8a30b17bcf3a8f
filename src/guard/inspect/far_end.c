#include "guard/inspect/far_end.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"
#include "guard/inspect/sockets.h"

#include <inttypes.h>
#include <sys/stat.h>

#define LONGEST_SEARCH_NS (30 * NS_PER_MS)

// A descriptor's link has the permissions with which it was opened.
static mode_t access_of(pid_t pid, int fd)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/fd/%d", pid, fd);
	struct stat status;
	return lstat(path, &status) == 0 ? status.st_mode & (S_IRUSR | S_IWUSR) : 0;
}

static bool has_file(pid_t pid, const char *wanted, mode_t access)
{
	AUTO_VEC u32_vec fds = proc_list("/proc/%d/fd", pid);
	VEC_EACH(fd, &fds) {
		AUTO_FREE char *link = file_read_link("/proc/%d/fd/%u", pid, *fd);
		if (link && strcmp(link, wanted) == 0 && (access_of(pid, (int)*fd) & access))
			return true;
	}
	return false;
}

// The newest first: a child that has inherited the file is the one that was meant to use it.
static pid_t find_process(const char *link, mode_t access)
{
	AUTO_VEC u32_vec processes = proc_list("/proc");
	int64_t deadline_ns = clock_now_ns() + LONGEST_SEARCH_NS;
	for (size_t i = processes.count; i-- && clock_now_ns() < deadline_ns;)
		if (has_file((pid_t)processes.items[i], link, access))
			return (pid_t)processes.items[i];
	return 0;
}

struct owner far_end_find(pid_t pid, int fd, const char *link, char **address)
{
	if (text_starts_with(link, "pipe:"))
		return (struct owner){ find_process(link, access_of(pid, fd) ^ (S_IRUSR | S_IWUSR)),
				       .how = "has the other end of the pipe" };
	uint64_t inode = 0;
	*address = sockets_peer(pid, link, &inode);
	AUTO_FREE char *far = xasprintf("socket:[%" PRIu64 "]", inode);
	return (struct owner){ inode ? find_process(far, S_IRUSR) : 0,
			       .how = "has the other end of the socket" };
}
