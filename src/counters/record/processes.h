// The address space of each sampled process, through fork, exec and exit.
#pragma once
#include "binary/unwind/space.h"

// Zeroed, and with is_live set, it is ready for use.
struct processes {
	bool is_live;
	struct file_cache files;
	void *by_pid; // A tree, as tsearch keeps it.
	// A process is still sampled as it exits, so it is forgotten only after some others.
	pid_t ended[256];
	size_t ended_count;
};

void processes_free(struct processes *all);
// Valid until the next call. That of a process that was never heard of is empty.
struct space *processes_space(struct processes *all, pid_t pid);
void processes_fork(struct processes *all, pid_t parent, pid_t pid, pid_t tid);
void processes_exec(struct processes *all, pid_t pid);
void processes_add_thread(struct processes *all, pid_t pid, pid_t tid);
void processes_end_thread(struct processes *all, pid_t pid, pid_t tid);
