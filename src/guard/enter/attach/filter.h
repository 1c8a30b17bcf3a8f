// Whether a thread's seccomp filters would kill it for a call that attaching has it make.
#pragma once
#include "abi/seccomp.h"
#include "base/error.h"

struct filter_needs {
	bool traces, is_sampled_by_ptrace;
	bool trusts_unreadable; // The user vouches for filters that we may not read.
};

// The name of a call that attaching needs and that the program would not survive, or NULL.
const char *filter_find_fatal_call(const struct sock_filter *steps, size_t count,
				   const struct filter_needs *needs);
// The thread must be stopped under our ptrace.
MUST_CHECK struct error *filter_check(pid_t pid, pid_t tid, const struct filter_needs *needs);
