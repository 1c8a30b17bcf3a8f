// Writes stubs: the code that a patched site jumps to. A stub does its work, runs the instructions
// that the jump displaced, and goes back. The work keeps all that a function's entry may use.
//
// The code is written as if it lay at link-time address 0 of its module; the fixups let the agent
// place it anywhere within reach.
#pragma once
#include "arch/cpu.h"
#include "arch/site.h"

struct arch_stubs {
	byte_vec code;
	VEC(struct arch_fixup) fixups;
};

// The code starts with a table of so many addresses, for the agent to fill in. `hook` indexes it.
void arch_stubs_init(struct arch_stubs *stubs, unsigned hook_count);
void arch_stubs_free(struct arch_stubs *stubs);

void arch_emit_hook_call(struct arch_stubs *stubs, unsigned hook, uint32_t argument);
void arch_emit_hook_jump(struct arch_stubs *stubs, unsigned hook);
// Sets that bit of the thread's slot, in a field that lies in its first 128 bytes.
void arch_emit_vote(struct arch_stubs *stubs, size_t votes_at, unsigned guard);
// Ends a stub, for a site that arch_find_site accepted.
void arch_emit_displaced(struct arch_stubs *stubs, const struct arch_site *site);
