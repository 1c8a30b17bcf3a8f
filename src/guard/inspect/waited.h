// The file or socket on which a blocked thread waits.
#pragma once
#include "guard/inspect/thread.h"

struct waited_file {
	char *link; // As /proc has it. The caller's, or NULL.
	int fd;
	bool is_sure; // It is the call's only descriptor, or its only socket.
};

// A poll may also watch the unit's own client, which is `client_fd` unless that is -1.
struct waited_file waited_file(pid_t pid, pid_t tid, const struct thread_snapshot *snapshot,
			       int client_fd);
