#include "arch/x86_64/recorded.h"

#include "arch/x86_64/decode.h"
#include "arch/x86_64/sampled.h"

struct x86_registers x86_registers_from_perf_mask(const uint64_t *words, uint64_t mask)
{
	uint64_t wanted = SAMPLED_REGISTERS, picked[X86_REG_COUNT];
	if ((mask & wanted) != wanted)
		return (struct x86_registers){ 0 };
	for (size_t count = 0; mask; mask &= mask - 1, words++)
		if (mask & -mask & wanted)
			picked[count++] = *words;
	return x86_registers_from_perf(picked);
}

struct x86_instruction x86_disassemble(const uint8_t *code, size_t size, uint64_t address)
{
	ZydisDecoder decoder;
	ZydisDecodedInstruction insn;
	ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, code, size, &insn, operands)))
		return (struct x86_instruction){ 1, .text = "(bad)" };

	struct x86_instruction out = { insn.length,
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
