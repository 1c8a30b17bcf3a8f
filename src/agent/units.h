// Starts, ends and judges units. This is the hot path: after a thread's first unit, nothing here
// makes an atomic operation. Only a coroutine's stack, a job or an unforeseen wait costs a system
// call.
#pragma once
#include "agent/agent.h"

void units_prepare(void); // Once the rules are on the board.
void units_forget_rules(void);
void units_place_module(uint32_t module, uintptr_t bias);
ARCH_HOOK void units_marker_hook(uint32_t first_marker);
// NULL if the wait is part of the unit.
const struct idle_rule *units_before_wait(const struct call *call);
// After an idle wait that starts a unit.
void units_after_wait(unsigned loop, const uint64_t *sp);
void units_end(void);
void units_note_pipe(void);
void units_note_hang_up(int fd); // On a client.
bool units_is_in_marker(const uint64_t *sp);

bool units_claim_slot(void);	// False if the thread must do without.
bool units_start_serving(void); // The same, for a thread that is about to have a unit.
void units_thread_exits(void);
void units_process_exits(void);
void units_after_fork(void);

// &thread, once the agent has started. The compiler's own way reads the global offset table, and
// just after a wait each further page costs a walk of the page tables.
static inline struct thread *units_thread(void)
{
	return (struct thread *)((char *)__builtin_thread_pointer() + agent.thread_offset);
}
