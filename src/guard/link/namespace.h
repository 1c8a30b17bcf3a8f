// The IDs by which we know the threads of a PID namespace that lies within ours.
#pragma once
#include "base/map.h"

struct pid_namespace {
	ino_t inode;	      // 0 if it is our own.
	struct map processes; // Our ID for each of theirs, as last found.
};

ino_t namespace_of(pid_t pid); // 0 if it cannot be told.
// Replaces the namespace's IDs with ours, or with 0 where there is no such process or thread.
void namespace_translate(struct pid_namespace *inner, pid_t *pid, pid_t *tid);
// Our ID for the thread of this process that it knows by that one, or 0.
pid_t namespace_find_thread(pid_t pid, pid_t theirs);
