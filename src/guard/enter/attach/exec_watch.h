// Tells whether a process has called exec, without tracing it.
#pragma once
#include "base/memory.h"

struct exec_watch {
	pid_t pid;
	int folder;    // In /proc. It is empty once the process has gone, whoever gets the ID.
	int memory;    // This stays with the address space, and reads as empty once that has gone.
	bool is_stale; // It had called exec before these were opened.
};

struct exec_watch exec_watch_open(pid_t pid, const char *executable);
void exec_watch_close(struct exec_watch *watch);
// The program that it has since become, or NULL. The result is the caller's.
char *exec_watch_new_program(const struct exec_watch *watch);
bool exec_watch_has_fired(const struct exec_watch *watch);
