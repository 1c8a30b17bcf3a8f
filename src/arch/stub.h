// Writes stubs: the code that a patched site jumps to. A stub does its work, runs the instructions
// that the jump displaced, and goes back. The work leaves every register but the flags as it was.
//
// The code is written as if it lay at link-time address 0 of its module; the fixups let the agent
// place it anywhere within reach.
#pragma once
#include "abi/board.h"
#include "arch/site.h"

struct arch_stubs {
	byte_vec code;
	VEC(struct plan_fixup) fixups;
};

void arch_stubs_init(struct arch_stubs *stubs); // Makes room for the table of hooks.
void arch_stubs_free(struct arch_stubs *stubs);

void arch_emit_hook_call(struct arch_stubs *stubs, enum hook hook, uint32_t argument);
void arch_emit_hook_jump(struct arch_stubs *stubs, enum hook hook);
void arch_emit_vote(struct arch_stubs *stubs, unsigned guard);
// Stores the first argument as the slot's request_fd, unless it has one.
void arch_emit_note_fd(struct arch_stubs *stubs);
// Ends a stub, for a site that arch_find_site accepted.
void arch_emit_displaced(struct arch_stubs *stubs, const struct arch_site *site);
