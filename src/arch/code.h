// A function's instructions, reduced to what stays the same when it is linked at another address.
#pragma once
#include "arch/site.h"

enum arch_instruction_kind {
	ARCH_PLAIN,
	ARCH_CALL,
	ARCH_JUMP, // Out of the function, or through a pointer.
};

struct arch_instruction {
	enum arch_instruction_kind kind;
	uint32_t mnemonic;
	uint64_t next;	   // The address after it.
	uint64_t target;   // What it calls, jumps out to or names relative to rip; or 0.
	uint64_t constant; // Its immediate, which in code that is not PIC may be an address; or 0.
	int64_t displacement; // From a register other than rip.
	uint32_t registers;   // Some bits that tell which it uses.
};

typedef VEC(struct arch_instruction) arch_instruction_vec;

// Replaces the steps. Padding is left out, and so is all after a byte that cannot be decoded.
void arch_decode_function(const struct arch_function *function, arch_instruction_vec *steps);
// If the code is a stub that jumps through a word of the global offset table, that word's address.
uint64_t arch_plt_slot(const struct arch_function *stub);

struct arch_disassembly {
	size_t length;
	uint64_t target; // Of a direct call or jump, or 0.
	char text[96];	 // In Intel's syntax.
};

// A byte that starts no instruction is given as one of length 1.
struct arch_disassembly arch_disassemble(const uint8_t *code, size_t size, uint64_t address);
