// A process's sockets, from /proc. Borrowing a descriptor to ask would change its cgroup.
#pragma once
#include "base/vec.h"

// Given a descriptor's link, "socket:[INODE]", returns such as "127.0.0.1:5432" or "unix:/run/x".
// The result is the caller's; NULL if it is no socket, or has been closed. Takes milliseconds.
// If the far end is on this machine, and `far_inode` is not NULL, that is set.
char *sockets_peer(pid_t pid, const char *link, uint64_t *far_inode);
// The inodes of those on which it listens, as a set. The result is the caller's.
u64_vec sockets_listeners(pid_t pid);
