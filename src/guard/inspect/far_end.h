// The process that has the other end of a socket or a pipe.
#pragma once
#include "guard/inspect/locks.h"

// `link` is the descriptor's, in /proc. Takes milliseconds. Sets *address as sockets_peer returns
// it.
struct owner far_end_find(pid_t pid, int fd, const char *link, char **address);
