#include "arch/code.h"

#include "arch/x86_64/decode.h"

static bool is_padding(const ZydisDecodedInstruction *insn)
{
	return insn->mnemonic == ZYDIS_MNEMONIC_NOP || insn->mnemonic == ZYDIS_MNEMONIC_INT3 ||
	       insn->mnemonic == ZYDIS_MNEMONIC_ENDBR64;
}

static struct arch_instruction reduce(const ZydisDecodedInstruction *insn, uint64_t address,
				      const struct arch_function *function)
{
	struct arch_instruction out = {
		.mnemonic = insn->mnemonic,
		.next = address + insn->length,
		.registers = insn->raw.modrm.reg << 3 | insn->raw.modrm.rm,
	};
	bool is_branch = x86_is_branch(insn);
	if (is_branch || x86_is_rip_relative(insn))
		out.target = x86_target(insn, address);
	else
		out.displacement = insn->raw.disp.value;
	if (!is_branch)
		out.constant = insn->raw.imm[0].value.u;
	if (insn->mnemonic == ZYDIS_MNEMONIC_CALL)
		out.kind = ARCH_CALL;
	else if (is_branch && out.target - function->address < function->size)
		out.target = 0;
	else if (is_branch || insn->mnemonic == ZYDIS_MNEMONIC_JMP)
		out.kind = ARCH_JUMP;
	return out;
}

bool arch_decode_function(const struct arch_function *function, arch_instruction_vec *instructions)
{
	instructions->count = 0;
	ZydisDecodedInstruction insn;
	for (size_t at = 0; at < function->size; at += insn.length) {
		if (!x86_decode(function->code + at, function->size - at, true, &insn))
			return false;
		if (!is_padding(&insn))
			vec_push(instructions, reduce(&insn, function->address + at, function));
	}
	return true;
}

uint64_t arch_plt_slot(const struct arch_function *stub)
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

struct arch_disassembly arch_disassemble(const uint8_t *code, size_t size, uint64_t address)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &insn, operands)))
		return (struct arch_disassembly){ 1, .text = "(bad)" };

	struct arch_disassembly out = { insn.length,
					x86_is_branch(&insn) ? x86_target(&insn, address) : 0 };
	ZydisFormatter formatter;
	ZydisFormatterInit(&formatter, ZYDIS_FORMATTER_STYLE_INTEL);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_HEX_UPPERCASE, ZYAN_FALSE);
	ZydisFormatterSetProperty(&formatter, ZYDIS_FORMATTER_PROP_ADDR_PADDING_ABSOLUTE,
				  (ZyanUPointer)ZYDIS_PADDING_DISABLED);
	ZydisFormatterFormatInstruction(&formatter, &insn, operands, insn.operand_count_visible,
					out.text, sizeof(out.text), address, NULL);
	return out;
}
