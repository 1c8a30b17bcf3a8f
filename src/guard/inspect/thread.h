// Looks at a thread through /proc, which neither stops nor wakes it.
#pragma once
#include "base/proc.h"
#include "binary/unwind/capture.h"
#include "model/incident.h"

struct thread_snapshot {
	struct proc_stat stat;
	// What it is doing: on-cpu, which includes waiting for one; blocked; paging; or stopped.
	enum cause state;
	char wait_channel[64]; // Or "".
	int refusal;	       // The errno, if we may not see its system call; else 0.
	bool has_registers;    // If so, the fields below are set.
	long call;	       // The system call's number, or -1.
	uint64_t arguments[6], sp, pc;
};

bool thread_take_snapshot(pid_t pid, pid_t tid,
			  struct thread_snapshot *out); // False if the thread has gone.
// For a thread that is not running. False if it moved meanwhile.
bool thread_capture(pid_t pid, pid_t tid, const struct thread_snapshot *snapshot,
		    struct capture *capture);

// These results are the caller's, or NULL.
char *thread_call_name(const struct thread_snapshot *snapshot);
char *thread_kernel_stack(pid_t pid, pid_t tid); // Its functions, leaf first, between spaces.

bool thread_is_blocked_in(const struct thread_snapshot *snapshot, const long *calls, size_t count);
bool thread_is_asleep(const struct thread_snapshot *snapshot); // It waits only for time to pass.
// It waits as one without work does.
bool thread_looks_idle(const struct thread_snapshot *snapshot);
// For a thread that is outside its loop. One that dispatches keeps its clients waiting meanwhile,
// so less will pass for idleness.
bool thread_may_await_work(const struct thread_snapshot *snapshot, bool dispatches);

// Given the errno with which inspection failed, says how to allow it. Each advice is given once.
void thread_say_why_no_stacks(int code);
