// Zydis, set up for 64-bit code. Private to this folder.
#pragma once
#include "base/macros.h"

#include <Zydis/Zydis.h>

// Ubuntu 22.04 has Zydis 3, which keeps the operands inside the instruction. ZYDIS_VERSION holds a
// cast, so the preprocessor cannot compare it.
#ifdef ZYDIS_MAX_OPERAND_COUNT_VISIBLE
#define X86_FLAGS_READ(insn) ((insn)->cpu_flags->tested)
#define X86_FLAGS_WRITTEN(insn)                                                              \
	((insn)->cpu_flags->modified | (insn)->cpu_flags->set_0 | (insn)->cpu_flags->set_1 | \
	 (insn)->cpu_flags->undefined)
#else
#define X86_FLAGS_READ(insn) ((insn)->cpu_flags_read)
#define X86_FLAGS_WRITTEN(insn) ((insn)->cpu_flags_written)
#define ZYDIS_STACK_WIDTH_64 ZYDIS_ADDRESS_WIDTH_64
#define ZydisDecoderDecodeInstruction(decoder, context, code, size, insn) \
	ZydisDecoderDecodeBuffer(decoder, code, size, insn)
#define ZydisDecoderDecodeFull(decoder, code, size, insn, operands) \
	((void)(operands), ZydisDecoderDecodeBuffer(decoder, code, size, insn))
#define ZydisFormatterFormatInstruction(formatter, insn, operands, count, text, size, address, \
					user)                                                  \
	ZydisFormatterFormatInstruction(formatter, insn, text, size, address)
#endif

// A minimal decoding gives the mnemonic, the length and the raw fields, and is twice as fast.
static inline bool x86_decode(const uint8_t *code, size_t size, bool minimal,
			      ZydisDecodedInstruction *out)
{
	ZydisDecoder decoder;
	ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
	ZydisDecoderEnableMode(&decoder, ZYDIS_DECODER_MODE_MINIMAL, minimal);
	return ZYAN_SUCCESS(ZydisDecoderDecodeInstruction(&decoder, NULL, code, size, out));
}

static inline bool x86_is_branch(const ZydisDecodedInstruction *insn)
{
	return insn->raw.imm[0].is_relative;
}

static inline bool x86_is_rip_relative(const ZydisDecodedInstruction *insn)
{
	return (insn->attributes & ZYDIS_ATTRIB_HAS_MODRM) && insn->raw.modrm.mod == 0 &&
	       insn->raw.modrm.rm == 5;
}

// Where a branch goes, or what a RIP-relative operand names.
static inline uint64_t x86_target(const ZydisDecodedInstruction *insn, uint64_t address)
{
	int64_t distance = x86_is_branch(insn) ? insn->raw.imm[0].value.s : insn->raw.disp.value;
	return address + insn->length + distance;
}
