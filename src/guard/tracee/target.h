// A running process as its tracer sees it from outside: its memory, its C library and its agent.
#pragma once
#include "abi/control.h"
#include "arch/tracee.h"
#include "guard/link/mapped.h"

#include <sys/stat.h>

struct target {
	pid_t pid;
	pid_t tid; // A thread that is alive, which the first need not be.
	int memory;
	maps_vec ranges;
	struct arch_gadgets gadgets;
	uint64_t dlopen;
	int64_t errno_offset;	      // From a thread's pointer.
	struct agent_control control; // Zeroed if it has no agent.
};

// Here and in attach/, an error's code is ESRCH if the process has gone, and EAGAIN if the same may
// work a moment later.
MUST_CHECK struct error *target_try_later(const char *reason);
// Given the errno of a refusal, says what to grant.
MUST_CHECK struct error *target_refusal(pid_t pid, int code);

pid_t target_live_thread(pid_t pid);
// The path of what the process runs now. The result is the caller's, or NULL with errno set.
char *target_executable(pid_t pid);
bool target_stat_executable(pid_t pid, struct stat *out); // On failure, errno says why.

enum program_match {
	RUNS_OTHER, // Or has gone.
	RUNS_PROGRAM,
	RUNS_UNSEEN, // We may not look.
};
enum program_match target_match_program(pid_t pid, const struct stat *executable);

// Close it even after an error.
MUST_CHECK struct error *target_open(pid_t pid, struct target *out);
void target_close(struct target *target);
MUST_CHECK struct error *target_find_agent(struct target *target, const struct image *agent);
bool target_read(const struct target *target, uint64_t address, void *buffer, size_t size);
// To write to code, the thread that is the target's `tid` must be under our ptrace: some kernels
// allow it only then.
bool target_write(const struct target *target, uint64_t address, const void *bytes, size_t size);
// The inode of the slots that the process maps, or 0.
ino_t target_slots(const maps_vec *ranges);
uint64_t target_board(const struct target *target); // Its address, or 0 if it never had one.
// The supervisor that is watching it now, or 0.
pid_t target_supervisor(const struct target *target);
