// What a recording needs of the CPU: perf's registers, and instructions as text.
#pragma once
#include "arch/x86_64/frame.h"

// There is a word for each bit of the mask, as in perf's sample_regs_user.
struct x86_registers x86_registers_from_perf_mask(const uint64_t *words, uint64_t mask);

struct x86_instruction {
	size_t length;
	uint64_t target; // Of a direct call or jump, or 0.
	char text[96];	 // In Intel's syntax.
};

// A byte that starts no instruction is given as one of length 1.
struct x86_instruction x86_disassemble(const uint8_t *code, size_t size, uint64_t address);
