// SPDX-License-Identifier: GPL-2.0-or-later
#include "x86.h"

static bool is_prefix(uint8_t byte)
{
	static const uint8_t legacy[] = { 0x26, 0x2e, 0x36, 0x3e, 0x64, 0x65,
					  0x66, 0x67, 0xf0, 0xf2, 0xf3 };
	for (size_t i = 0; i < LENGTH(legacy); i++)
		if (byte == legacy[i])
			return true;
	return (byte & 0xf0) == 0x40; // REX
}

static enum branch_kind branch_kind(const uint8_t *opcode)
{
	switch (opcode[0]) {
	case 0x70 ... 0x7f: // jcc
	case 0xe0 ... 0xe3: // loop, jrcxz
		return BRANCH_CONDITIONAL;
	case 0x0f:
		return (opcode[1] & 0xf0) == 0x80 ? BRANCH_CONDITIONAL : BRANCH_NONE;
	case 0xc2:
	case 0xc3:
		return BRANCH_RETURN;
	case 0xe8:
		return BRANCH_CALL;
	case 0xe9:
	case 0xeb:
		return BRANCH_JUMP;
	case 0xff: {
		unsigned operation = (opcode[1] >> 3) & 7;
		if (operation == 2)
			return BRANCH_INDIRECT_CALL;
		return operation == 4 ? BRANCH_INDIRECT_JUMP : BRANCH_NONE;
	}
	default:
		return BRANCH_NONE;
	}
}

// bt, bts, btr or btc, which Valgrind carries out on the stack.
static bool tests_bit_of_register(const uint8_t *opcode)
{
	return opcode[0] == 0x0f && (opcode[1] & 0xe7) == 0xa3 && opcode[2] >= 0xc0;
}

struct instruction x86_classify(const uint8_t *code, unsigned length)
{
	struct instruction found = { .max_loads = 1, .max_stores = 1 };
	if (length == 0) // Valgrind could not decode it.
		return found;
	const uint8_t *opcode = code;
	while (opcode < code + length - 1 && is_prefix(*opcode))
		opcode++;

	found.branch = branch_kind(opcode);
	found.is_syscall = opcode[0] == 0x0f && opcode[1] == 0x05;
	if (opcode[0] == 0xa6 || opcode[0] == 0xa7) // cmps
		found.max_loads = 2;
	if (tests_bit_of_register(opcode))
		found.max_loads = found.max_stores = 0;
	if (found.branch == BRANCH_CALL || found.branch == BRANCH_INDIRECT_CALL)
		found.stack_growth = 8;
	if (found.branch == BRANCH_RETURN)
		found.stack_growth = -8 - (opcode[0] == 0xc2 ? opcode[1] | opcode[2] << 8 : 0);
	return found;
}
