// Runs a seccomp filter, to learn what it would do to a system call without making it.
#pragma once
#include "base/macros.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

// The action that a filter chooses. Whatever cannot be followed counts as a kill.
uint32_t seccomp_run(const struct sock_filter *steps, size_t count,
		     const struct seccomp_data *call);
// Whether the program would get a signal or be killed, or a thread be unable to go on.
bool seccomp_is_fatal(const struct sock_filter *steps, size_t count, int number,
		      const uint64_t args[6]);
