// Zydis, set up for 64-bit code. Private to this folder.
#pragma once
#include "base/macros.h"

#include <Zydis/Zydis.h>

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
