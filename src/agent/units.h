// Starts and ends units. This is the hot path: after a thread's first unit, nothing here makes an
// atomic operation, nor a system call unless a unit starts on a coroutine's stack.
// guard/learn/shapes.c cuts traces by the same rules, so a change to them must be made there too.
#pragma once
#include "agent/probe.h"

void units_prepare(void); // Once the rules are on the board.
void units_forget_rules(void);
void units_place_module(uint32_t module, uintptr_t bias);
ARCH_HOOK void units_marker_hook(uint32_t first_marker);
// Around the idle wait at sp.
void units_begin(unsigned loop, const uint64_t *sp);
void units_end(const uint64_t *sp);

bool units_claim_slot(void); // False if the thread must do without.
void units_thread_exits(void);
void units_process_exits(void);
void units_after_fork(void);

// &thread, once the agent has started. The compiler's own way reads the global offset table, and
// just after a wait each further page costs a walk of the page tables.
static inline struct thread *units_thread(void)
{
	return (struct thread *)((char *)__builtin_thread_pointer() + agent.thread_offset);
}

// Whether the marker's frame is so far above the one at sp that it may lie on another stack.
static inline bool units_marker_is_far(const struct thread *self, const uint64_t *sp)
{
	enum { NEAR_WORDS = 1024 }; // Too few to span a stack.
	return sp < self->marker_sp && UNLIKELY(self->marker_sp - sp > NEAR_WORDS);
}

// Whether the call that started the unit has yet to return, seen from the frame at sp.
static inline bool units_inside_marker(const struct thread *self, const uint64_t *sp)
{
	if (sp >= self->marker_sp)
		return false;
	if (units_marker_is_far(self, sp) && !probe_stack_is_readable(self->marker_sp))
		return false;
	return arch_call_is_pending(self->marker_sp, self->marker_return);
}
