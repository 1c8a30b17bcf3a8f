// Captures a running thread by a perf event on its CPU time. The thread is never stopped.
#pragma once
#include "binary/unwind/capture.h"
#include "pmu/decode.h"

enum perf_access {
	PERF_REFUSED,
	PERF_USER_ONLY, // A thread that is busy in the kernel then yields few samples.
	PERF_WITH_KERNEL,
};

// Asks from a child process, since a seccomp filter may kill whoever does.
enum perf_access perf_probe(void);
// While no event exists, opening one waits some 10 ms for the kernel to enable its hooks. This
// returns a descriptor that keeps them enabled, or -1.
int perf_keep_ready(void);

// Of an event whose samples can be made into captures.
struct perf_event_attr perf_stack_attr(uint32_t type, uint64_t config, uint64_t period);
bool perf_capture(const struct sample *sample, pid_t tid, int64_t clock_offset_ns,
		  struct capture *capture); // False if it has no stack.

struct perf_sampler;
// On failure it is NULL, and errno says why.
struct perf_sampler *perf_open(pid_t tid, enum perf_access access, int64_t period_ns);
void perf_close(struct perf_sampler *sampler); // Accepts NULL.
// Take the samples that are waiting first, or they will be weighed by the new period.
void perf_set_period(struct perf_sampler *sampler, int64_t period_ns);
// The next sample, and the CPU time that it stands for.
bool perf_next(struct perf_sampler *sampler, struct capture *capture, int64_t *weight_ns);
