// Captures a running thread by stopping it for some microseconds, where perf events are refused.
#pragma once
#include "abi/slots.h"
#include "watch/capture.h"

// Returns 0 or an errno; EBUSY if the thread is in a call that a stop could cut short.
int ptrace_capture(pid_t tid, struct slot *slot, struct capture *capture);
