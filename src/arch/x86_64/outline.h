// A function's instructions, reduced to what stays the same when it is linked at another address.
#pragma once
#include "arch/x86_64/site.h"

enum x86_step_kind {
	X86_STEP_PLAIN,
	X86_STEP_CALL,
	X86_STEP_JUMP, // Out of the function, or through a pointer.
};

struct x86_step {
	enum x86_step_kind kind;
	uint32_t mnemonic;
	uint64_t next;	   // The address after it.
	uint64_t target;   // What it calls, jumps out to or names relative to rip; or 0.
	uint64_t constant; // Its immediate, which in code that is not PIC may be an address; or 0.
	int64_t displacement; // From a register other than rip.
	uint32_t registers;   // Some bits that tell which it uses.
};

typedef VEC(struct x86_step) x86_step_vec;

// Replaces the steps. Padding is left out, and so is all after a byte that cannot be decoded.
void x86_outline(const struct x86_function *function, x86_step_vec *steps);
// If the code is a stub that jumps through a word of the global offset table, that word's address.
uint64_t x86_stub_slot(const struct x86_function *stub);
