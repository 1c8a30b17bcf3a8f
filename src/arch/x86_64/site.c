#include "arch/site.h"

#include "arch/cpu.h"
#include "arch/x86_64/decode.h"

#include <asm/processor-flags.h>

static const uint8_t endbr64[] = { 0xf3, 0x0f, 0x1e, 0xfa };
enum { ENDBR_SIZE = sizeof(endbr64) };

static bool ends_flow(const ZydisDecodedInstruction *insn)
{
	return insn->mnemonic == ZYDIS_MNEMONIC_RET || insn->mnemonic == ZYDIS_MNEMONIC_JMP;
}

// Its stub jumps through the same pointer with a plain near jump, which has no segment.
static bool calls_through_plain_pointer(const ZydisDecodedInstruction *insn)
{
	return x86_is_rip_relative(insn) && insn->address_width == 64 &&
	       insn->meta.branch_type == ZYDIS_BRANCH_TYPE_NEAR &&
	       !(insn->attributes & ZYDIS_ATTRIB_HAS_SEGMENT);
}

static bool is_movable(const ZydisDecodedInstruction *insn, bool is_last)
{
	switch (insn->meta.category) {
	case ZYDIS_CATEGORY_CALL:
		// A call must return to the original code, and so cannot have others after it.
		return is_last && (x86_is_branch(insn) || calls_through_plain_pointer(insn));
	case ZYDIS_CATEGORY_COND_BR: // loop, jrcxz and xbegin have no long form to widen to.
		return (insn->opcode & 0xf0) == 0x70 || (insn->opcode & 0xf0) == 0x80;
	case ZYDIS_CATEGORY_SYSCALL: // A thread could sleep in the stub, which has no unwind rules.
	case ZYDIS_CATEGORY_INTERRUPT:
	case ZYDIS_CATEGORY_SYSTEM:
		return false;
	default:
		return insn->mnemonic != ZYDIS_MNEMONIC_UD2 && insn->address_width == 64;
	}
}

static bool is_padding(const uint8_t *code, size_t needed, size_t room)
{
	ZydisDecodedInstruction insn;
	for (size_t at = 0; at < needed; at += insn.length)
		if (!x86_decode(code + at, room - at, true, &insn) ||
		    (insn.mnemonic != ZYDIS_MNEMONIC_NOP && insn.mnemonic != ZYDIS_MNEMONIC_INT3))
			return false;
	return true;
}

// The ABI leaves the flags undefined at a call, and stubs rely on that. Assembly may not.
static bool reads_flags(const uint8_t *code, size_t size)
{
	// Not ZYDIS_CPUFLAG_*, which are masks in Zydis 4 but bit numbers in Zydis 3.
	uint32_t unset =
		X86_EFLAGS_CF | X86_EFLAGS_PF | X86_EFLAGS_ZF | X86_EFLAGS_SF | X86_EFLAGS_OF;
	ZydisDecodedInstruction insn;
	for (size_t at = 0; unset && at < size && x86_decode(code + at, size - at, false, &insn);
	     at += insn.length) {
		if (X86_FLAGS_READ(&insn) & unset)
			return true;
		unset &= ~X86_FLAGS_WRITTEN(&insn);
		if (insn.meta.branch_type != ZYDIS_BRANCH_TYPE_NONE)
			break;
	}
	return false;
}

enum refusal arch_find_site(const struct arch_function *function, struct arch_site *out)
{
	size_t skip =
		function->size > ENDBR_SIZE && memcmp(function->code, endbr64, ENDBR_SIZE) == 0
			? ENDBR_SIZE
			: 0;
	size_t size = function->size - skip, room = function->room - skip;
	struct arch_site site = { .address = function->address + skip,
				  .code = function->code + skip };
	ZydisDecodedInstruction insn;
	do {
		if (!x86_decode(site.code + site.size, size - site.size, false, &insn))
			return REFUSED_UNDECODABLE;
		site.size += insn.length;
		if (!is_movable(&insn, site.size >= ARCH_JUMP_SIZE))
			return REFUSED_UNMOVABLE;
	} while (site.size < ARCH_JUMP_SIZE && site.size < size && !ends_flow(&insn));

	if (site.size < ARCH_JUMP_SIZE &&
	    (!ends_flow(&insn) || room < ARCH_JUMP_SIZE ||
	     !is_padding(site.code + site.size, ARCH_JUMP_SIZE - site.size, room - site.size)))
		return REFUSED_TOO_SHORT;
	if (site.address % X86_PATCH_BLOCK + ARCH_JUMP_SIZE > X86_PATCH_BLOCK)
		return REFUSED_UNALIGNED;
	if (reads_flags(site.code, size))
		return REFUSED_READS_FLAGS;
	*out = site;
	return SITE_OK;
}

void arch_collect_references(const struct arch_function *function, bool with_constants,
			     struct arch_references *references)
{
	// Past this, a function's own branches cannot reach into its site.
	const uint64_t entry_end = function->address + ENDBR_SIZE + ARCH_JUMP_SIZE;
	const uint64_t end = function->address + function->size;
	ZydisDecodedInstruction insn;
	for (size_t at = 0; at < function->size; at += insn.length) {
		if (!x86_decode(function->code + at, function->size - at, true, &insn)) {
			insn.length = 1; // Data among code. The decoder soon resynchronises.
			continue;
		}
		bool is_branch = x86_is_branch(&insn);
		if (is_branch || x86_is_rip_relative(&insn)) {
			uint64_t target = x86_target(&insn, function->address + at);
			if (target < entry_end || target >= end)
				vec_push(&references->targets, target);
			if (is_branch && insn.mnemonic != ZYDIS_MNEMONIC_CALL &&
			    target >= function->address && target <= function->address + ENDBR_SIZE)
				vec_push(&references->loops, target);
		} else if (with_constants && insn.raw.disp.size >= 32) {
			vec_push(&references->constants, insn.raw.disp.value);
		}
		if (with_constants && !is_branch && insn.raw.imm[0].size >= 32)
			vec_push(&references->constants, insn.raw.imm[0].value.u);
	}
}

// A loop back to the site itself counts too: it is not a call, so its red zone and flags are live.
bool arch_is_jumped_into(const struct arch_site *site, const struct arch_references *references)
{
	size_t count = vec_count_up_to(&references->targets, site->address + ARCH_JUMP_SIZE - 1);
	return (count && references->targets.items[count - 1] > site->address) ||
	       u64_set_has(&references->loops, site->address) ||
	       u64_set_has(&references->loops, site->address - ENDBR_SIZE);
}

uint64_t arch_jump_table_target(uint64_t table, const uint8_t entry[ARCH_JUMP_TABLE_ENTRY])
{
	int32_t distance;
	memcpy(&distance, entry, sizeof(distance));
	return table + distance;
}
