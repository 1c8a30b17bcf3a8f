// Decodes instructions: to see where a function leads, to compare two builds, and to show them.
#pragma once
#include "arch/site.h"

enum arch_instruction_kind {
	ARCH_PLAIN,
	ARCH_CALL,
	ARCH_JUMP, // Out of the function, or through a pointer.
};

// Profiles keep hashes of these fields, so what they hold for given code must never change.
struct arch_instruction {
	enum arch_instruction_kind kind;
	uint32_t mnemonic;
	uint64_t next;	   // The address after it.
	uint64_t target;   // What it calls, jumps out to or names relative to pc; or 0.
	uint64_t constant; // Its immediate, which in code that is not PIC may be an address; or 0.
	int64_t displacement; // From a register other than pc.
	uint32_t registers;   // Some bits that tell which it uses.
};

typedef VEC(struct arch_instruction) arch_instruction_vec;

// Replaces the list, leaving out padding. Stops, and returns false, at what cannot be decoded.
bool arch_decode_function(const struct arch_function *function, arch_instruction_vec *instructions);
// If the code is a PLT entry, the address of the word that it jumps through. Otherwise 0.
uint64_t arch_plt_slot(const struct arch_function *stub);

struct arch_disassembly {
	size_t length;
	uint64_t target; // Of a direct call or jump, or 0.
	char text[96];
};

// A byte that starts no instruction is given as one of length 1.
struct arch_disassembly arch_disassemble(const uint8_t *code, size_t size, uint64_t address);
