// Captures a running thread by stopping it for some microseconds, where perf events are refused.
// A child does the tracing, so if we are stopped or killed at the wrong moment, the thread is not
// left stopped, or with a call that was never resumed.
#pragma once
#include "abi/slots.h"
#include "base/vec.h"
#include "binary/unwind/capture.h"

// A zeroed one is ready for use.
struct ptrace_sampler {
	pid_t child; // It ends when it has nothing to do for a while. 0 if there is none.
	int channel;
	u32_vec former_children; // They may still be waiting to release a thread.
	int64_t cpu_ns;		 // All that they have spent on our behalf.
};

// Whether ptrace may be called. Asks from a child, since a seccomp filter may kill whoever does.
bool ptrace_probe(void);
// Returns 0 or an errno; EBUSY if the thread is in a call that a stop could cut short.
int ptrace_capture(struct ptrace_sampler *sampler, pid_t pid, pid_t tid, struct slot *slot,
		   struct capture *capture);
void ptrace_sampler_free(struct ptrace_sampler *sampler);
