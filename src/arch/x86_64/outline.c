#include "arch/x86_64/outline.h"

#include "arch/x86_64/decode.h"

static bool is_padding(const ZydisDecodedInstruction *insn)
{
	return insn->mnemonic == ZYDIS_MNEMONIC_NOP || insn->mnemonic == ZYDIS_MNEMONIC_INT3 ||
	       insn->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
}

static struct x86_step step_of(const ZydisDecodedInstruction *insn, uint64_t address,
			       const struct x86_function *function)
{
	struct x86_step step = {
		.mnemonic = insn->mnemonic,
		.next = address + insn->length,
		.registers = insn->raw.modrm.reg << 3 | insn->raw.modrm.rm,
	};
	bool is_branch = x86_is_branch(insn);
	if (is_branch || x86_is_rip_relative(insn))
		step.target = x86_target(insn, address);
	else
		step.displacement = insn->raw.disp.value;
	if (!is_branch)
		step.constant = insn->raw.imm[0].value.u;
	if (insn->mnemonic == ZYDIS_MNEMONIC_CALL)
		step.kind = X86_STEP_CALL;
	else if (is_branch && step.target - function->address < function->size)
		step.target = 0;
	else if (is_branch || insn->mnemonic == ZYDIS_MNEMONIC_JMP)
		step.kind = X86_STEP_JUMP;
	return step;
}

void x86_outline(const struct x86_function *function, x86_step_vec *steps)
{
	steps->count = 0;
	ZydisDecodedInstruction insn;
	for (size_t at = 0; at < function->size &&
			    x86_decode(function->code + at, function->size - at, true, &insn);
	     at += insn.length)
		if (!is_padding(&insn))
			vec_push(steps, step_of(&insn, function->address + at, function));
}

uint64_t x86_stub_slot(const struct x86_function *stub)
{
	ZydisDecodedInstruction insn;
	for (size_t at = 0; x86_decode(stub->code + at, stub->size - at, true, &insn);
	     at += insn.length) {
		if (insn.mnemonic == ZYDIS_MNEMONIC_JMP && x86_is_rip_relative(&insn))
			return x86_target(&insn, stub->address + at);
		if (insn.mnemonic != ZYDIS_MNEMONIC_ENDBR64)
			break;
	}
	return 0;
}
