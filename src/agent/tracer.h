// Writes a thread's calls, waits and inputs to its ring, in the form that abi/trace.h describes.
#pragma once
#include "agent/agent.h"

ARCH_HOOK void tracer_hook(uint32_t function);

struct traced_call {
	bool is_event;
	uint32_t outcome;
	uint64_t busy_ticks;
};

struct traced_call tracer_before(const struct call *call);
void tracer_after(const struct call *call, const struct traced_call *traced, long result);
void tracer_thread_exits(const struct call *call);
void tracer_unmap_ring(const struct call *call);
void tracer_after_fork(void);
// Marks every tracer, also those of threads that ended while nothing was patched. No thread may use
// its own again.
void tracer_mark_freeable(void);
bool tracer_free_one(void); // Frees one that was marked. False if there is none.
