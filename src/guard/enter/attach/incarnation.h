// One run of one program in a process, which lasts until it exits or calls exec.
#pragma once
#include "base/memory.h"

struct incarnation {
	pid_t pid;
	int folder;    // In /proc. It is empty once the process has gone, whoever gets the ID.
	int memory;    // This stays with the address space, and reads as empty once that has gone.
	bool is_stale; // It was over before these were opened.
};

// The path of what the process runs now. The result is the caller's, or NULL with errno set.
char *incarnation_executable(pid_t pid);

struct incarnation incarnation_open(pid_t pid, const char *executable);
void incarnation_close(struct incarnation *incarnation);
// The program that has taken its place in the process, or NULL. The result is the caller's.
char *incarnation_successor(const struct incarnation *incarnation);
bool incarnation_is_replaced(const struct incarnation *incarnation);
