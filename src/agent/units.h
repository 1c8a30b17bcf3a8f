// Starts and ends units. This is the hot path: after a thread's first unit, nothing here makes a
// system call or an atomic operation.
#pragma once
#include "agent/agent.h"

void units_prepare(void); // Once the rules are on the board.
void units_place_module(uint32_t module, uintptr_t bias);
X86_HOOK void units_marker_hook(uint32_t first_marker);
void units_begin(unsigned loop, const uint64_t *sp); // At the return of the wait at sp.
void units_end(void);

bool units_claim_slot(void); // False if the thread must do without.
void units_thread_exits(void);
void units_process_exits(void);
void units_after_fork(void);

// Whether the call that started the unit has yet to return, seen from the frame at sp.
static inline bool units_inside_marker(const uint64_t *sp)
{
	return sp < thread.marker_sp && *thread.marker_sp == thread.marker_return;
}
