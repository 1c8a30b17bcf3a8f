#include "arch/frame.h"

#include "arch/x86_64/decode.h"

#include <errno.h>

struct arch_registers arch_registers_from_perf(const uint64_t *words, uint64_t mask)
{
	// perf gives ax, bx, cx, dx, si, di, bp, sp, ip, then r8 to r15.
	static const uint8_t numbers[] = {
		0, 3, 2, 1, 4, 5, 6, 7, 16, 8, 9, 10, 11, 12, 13, 14, 15
	};
	struct arch_registers registers = { 0 };
	if ((mask & ARCH_SAMPLED_REGISTERS) != ARCH_SAMPLED_REGISTERS)
		return registers;
	for (size_t count = 0; mask; mask &= mask - 1, words++)
		if (mask & -mask & ARCH_SAMPLED_REGISTERS)
			arch_set_register(&registers, numbers[count++], *words);
	return registers;
}

struct arch_registers arch_registers_from_ptrace(const arch_user_regs *user)
{
	return (struct arch_registers){
		.values = { user->rax, user->rdx, user->rcx, user->rbx, user->rsi, user->rdi,
			    user->rbp, user->rsp, user->r8, user->r9, user->r10, user->r11,
			    user->r12, user->r13, user->r14, user->r15, user->rip },
		.known = (1U << ARCH_REG_COUNT) - 1,
	};
}

// Until the call has a result, the kernel keeps this in its place.
bool arch_first_call_argument(const struct arch_registers *registers, uint64_t *argument)
{
	enum { RAX = 0, RDI = 5 };
	*argument = registers->values[RDI];
	return arch_has_register(registers, RAX) && (int64_t)registers->values[RAX] == -ENOSYS;
}

struct arch_registers arch_registers_of_caller(uint64_t return_address, uint64_t place)
{
	struct arch_registers caller = { 0 };
	arch_set_register(&caller, ARCH_REG_PC, return_address);
	arch_set_register(&caller, ARCH_REG_SP, place + sizeof(return_address));
	return caller;
}

// The numbers are those of the encoding. `reg` may be the rest of the opcode.
static bool is_register_pair(const ZydisDecodedInstruction *insn, unsigned reg, unsigned rm)
{
	return insn->raw.modrm.mod == 3 && insn->raw.modrm.reg + 8U * insn->raw.rex.R == reg &&
	       insn->raw.modrm.rm + 8U * insn->raw.rex.B == rm && insn->raw.rex.W;
}

// With -fstack-clash-protection, a loop lowers rsp a page at a time until it meets r11, which gcc
// sets by lea, and clang by mov and sub.
bool arch_frame_pointer_distance(const uint8_t *code, size_t size, size_t *distance)
{
	enum { RSP = 4, RBP = 5, R11 = 11, SUB = 5, ADD = 0, PROLOGUE_BYTES = 160 };
	bool has_frame = false, is_probing = false;
	size_t below = 0, r11_below = 0;
	ZydisDecodedInstruction insn;
	for (size_t at = 0;
	     at < MIN(size, PROLOGUE_BYTES) && x86_decode(code + at, size - at, false, &insn);
	     at += insn.length) {
		bool with_immediate = insn.opcode == 0x81 || insn.opcode == 0x83;
		if (!has_frame)
			has_frame = insn.opcode == 0x89 && is_register_pair(&insn, RSP, RBP);
		else if (is_probing)
			below = MAX(below, r11_below);
		else if (insn.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
			break;
		else if (insn.mnemonic == ZYDIS_MNEMONIC_PUSH)
			below += 8;
		else if (with_immediate && is_register_pair(&insn, SUB, RSP))
			below += MAX(insn.raw.imm[0].value.s, 0);
		else if (with_immediate && is_register_pair(&insn, ADD, RSP))
			below += MAX(-insn.raw.imm[0].value.s, 0);
		else if (with_immediate && is_register_pair(&insn, SUB, R11))
			r11_below = below + MAX(insn.raw.imm[0].value.s, 0);
		else if (insn.opcode == 0x8d && insn.raw.modrm.reg + 8 * insn.raw.rex.R == R11)
			r11_below = below + MAX(-insn.raw.disp.value, 0);
		is_probing = insn.opcode == 0x39 && is_register_pair(&insn, R11, RSP);
	}
	*distance = below;
	return has_frame;
}

enum arch_call arch_call_before(const uint8_t *bytes, int32_t *distance)
{
	static const uint8_t likeliest_first[] = { 5, 6, 2, 3, 7, 4 };
	*distance = 0;
	for (size_t i = 0; i < LENGTH(likeliest_first); i++) {
		size_t length = likeliest_first[i];
		ZydisDecodedInstruction insn;
		if (!x86_decode(bytes + ARCH_LONGEST_CALL - length, length, true, &insn) ||
		    insn.length != length || insn.mnemonic != ZYDIS_MNEMONIC_CALL)
			continue;
		if (x86_is_branch(&insn))
			*distance = (int32_t)insn.raw.imm[0].value.s;
		return x86_is_branch(&insn) || x86_is_rip_relative(&insn) ? ARCH_DIRECT_CALL
									  : ARCH_INDIRECT_CALL;
	}
	return ARCH_NO_CALL;
}
