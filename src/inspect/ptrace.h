// Captures a running thread by stopping it for some microseconds, where perf events are refused.
#pragma once
#include "abi/slots.h"
#include "unwind/capture.h"

// Whether ptrace may be called. Asks from a child, since a seccomp filter may kill whoever does.
bool ptrace_probe(void);
// Returns 0 or an errno; EBUSY if the thread is in a call that a stop could cut short. A child
// does the work, and its CPU time is added to *spent_ns.
int ptrace_capture(pid_t tid, struct slot *slot, struct capture *capture, int64_t *spent_ns);
