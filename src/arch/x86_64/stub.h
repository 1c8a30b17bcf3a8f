// Writes stubs: the code that a patched site jumps to. A stub does its work, runs the instructions
// that the jump displaced, and goes back. The work leaves every register but the flags as it was.
//
// The code is written as if it lay at link-time address 0 of its module; the fixups let the agent
// place it anywhere within reach.
#pragma once
#include "abi/board.h"
#include "arch/x86_64/site.h"

struct x86_stubs {
	byte_vec code;
	VEC(struct plan_fixup) fixups;
};

void x86_stubs_init(struct x86_stubs *stubs); // Makes room for the table of hooks.
void x86_stubs_free(struct x86_stubs *stubs);

void x86_emit_hook_call(struct x86_stubs *stubs, enum hook hook, uint32_t argument);
void x86_emit_hook_jump(struct x86_stubs *stubs, enum hook hook);
void x86_emit_vote(struct x86_stubs *stubs, unsigned guard);
// Stores the first argument as the slot's request_fd, unless it has one.
void x86_emit_note_fd(struct x86_stubs *stubs);
// Ends a stub, for a site that x86_find_site accepted.
void x86_emit_displaced(struct x86_stubs *stubs, const struct x86_site *site);
