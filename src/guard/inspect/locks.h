// Who holds the lock that a thread is blocked on, by the C library's or the kernel's own record.
#pragma once
#include "guard/inspect/thread.h"

struct owner {
	pid_t pid;	 // 0 if there is none.
	pid_t tid;	 // 0 if only the process is known.
	const char *how; // Such as "owns the mutex".
};

struct owner locks_find_owner(pid_t pid, const struct thread_snapshot *snapshot);

bool locks_waits_for_file(const struct thread_snapshot *snapshot);
// The kernel makes the reader of its list wait for some milliseconds.
struct owner locks_find_file_owner(pid_t pid, const struct thread_snapshot *snapshot);
