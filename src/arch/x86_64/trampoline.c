#include "arch/trampoline.h"

#include "arch/x86_64/decode.h"
#include "arch/x86_64/emit.h"

extern const uint8_t x86_boot[], x86_boot_end[];

// As boot.S reads them.
struct boot_fields {
	int32_t entry, debug, variable, symbol, paths, complaint;
	uint32_t complaint_size;
};

static size_t size_of(const struct arch_trampolines *code)
{
	return code->stubs.code.count;
}

// A distance to a field of the injection, from the end of an instruction with `rest` more bytes.
static void emit_field(struct arch_trampolines *code, size_t field, size_t rest)
{
	vec_push(&code->field_uses, { size_of(code) });
	emit_u32(&code->stubs, field - (size_of(code) + 4 + rest));
}

void arch_trampolines_free(struct arch_trampolines *code)
{
	arch_stubs_free(&code->stubs);
	vec_free(&code->field_uses);
	vec_free(&code->steps);
}

static void emit_marker(struct arch_trampolines *code, uint32_t marker)
{
	EMIT(&code->stubs, 0x57, 0xbf); // push rdi; mov edi, marker
	emit_u32(&code->stubs, marker);
	EMIT(&code->stubs, 0xff, 0x15); // call [rip + marker_hook]
	emit_field(code, code->marker_hook_at, 0);
	EMIT(&code->stubs, 0x5f); // pop rdi
}

static void emit_vote(struct arch_trampolines *code, uint32_t guard)
{
	EMIT(&code->stubs, 0x50, 0x48, 0x8b, 0x05); // push rax; mov rax, [rip + slot_offset]
	emit_field(code, code->slot_offset_at, 0);
	EMIT(&code->stubs, 0x64, 0x48, 0x8b, 0x00); // mov rax, fs:[rax]
	EMIT(&code->stubs, 0x48, 0x0f, 0xba, 0xa8); // bts qword [rax + word], n
	emit_u32(&code->stubs, code->votes_at + guard / 64 * sizeof(uint64_t));
	EMIT(&code->stubs, guard % 64, 0x58); // pop rax
}

static void emit_work(struct arch_trampolines *code, uint32_t marker, uint32_t guard)
{
	EMIT(&code->stubs, 0x48, 0x83, 0x3d); // cmp qword [rip + slot_offset], 0
	emit_field(code, code->slot_offset_at, 1);
	EMIT(&code->stubs, 0x00, 0x74, 0x00); // je past the work
	size_t start = size_of(code);
	if (marker)
		emit_marker(code, marker - 1);
	if (guard)
		emit_vote(code, guard - 1);
	code->stubs.code.items[start - 1] = size_of(code) - start;
}

// Notes a step for each instruction from `at` to `end`, all of which stand for the one at `origin`.
static void follow_pushes(struct arch_trampolines *code, size_t at, size_t end, uint64_t origin)
{
	ZydisDecodedInstruction insn;
	for (uint32_t pushed = 0;
	     at < end && x86_decode(code->stubs.code.items + at, end - at, true, &insn);
	     at += insn.length) {
		vec_push(&code->steps, { code->address + at, origin, pushed });
		pushed += insn.mnemonic == ZYDIS_MNEMONIC_PUSH ? 8 : 0;
		pushed -= insn.mnemonic == ZYDIS_MNEMONIC_POP ? 8 : 0;
	}
}

// Each instruction has become one, but for a call, which comes last and never returns here.
static void follow_displaced(struct arch_trampolines *code, size_t at, const struct arch_site *site)
{
	ZydisDecodedInstruction original, moved;
	for (size_t from = 0;
	     from < site->size &&
	     x86_decode(site->code + from, site->size - from, true, &original) &&
	     x86_decode(code->stubs.code.items + at, size_of(code) - at, true, &moved);
	     from += original.length, at += moved.length) {
		if (original.mnemonic == ZYDIS_MNEMONIC_CALL) {
			code->moves_call = true;
			follow_pushes(code, at, size_of(code), site->address + from);
			return;
		}
		vec_push(&code->steps, { code->address + at, site->address + from });
	}
	vec_push(&code->steps, { code->address + at, site->address + site->size });
}

size_t arch_add_trampoline(struct arch_trampolines *code, const struct arch_site *site,
			   uint32_t marker, uint32_t guard, uint8_t entry[ARCH_LONGEST_SITE])
{
	size_t start = size_of(code);
	emit_work(code, marker, guard);
	size_t displaced = size_of(code);
	follow_pushes(code, start, displaced, site->address);
	arch_emit_displaced(&code->stubs, site);
	follow_displaced(code, displaced, site);

	memset(entry, 0x90, ARCH_LONGEST_SITE); // nop, so that disassemblers stay in sync
	arch_encode_jump(entry, site->address, code->address + start);
	return MAX(site->size, ARCH_JUMP_SIZE);
}

// Returns its distance from the fields.
static int32_t emit_text(struct arch_trampolines *code, size_t fields, const char *text)
{
	size_t start = size_of(code);
	emit(&code->stubs, text, strlen(text) + 1);
	return (int32_t)(start - fields);
}

uint64_t arch_add_boot(struct arch_trampolines *code, const struct arch_boot *boot)
{
	uint64_t address = code->address + size_of(code);
	vec_push(&code->steps, { address });
	emit(&code->stubs, x86_boot, (uintptr_t)x86_boot_end - (uintptr_t)x86_boot);

	size_t at = size_of(code);
	struct boot_fields fields = { .entry = (int32_t)(boot->entry - code->address - at),
				      .debug = (int32_t)(boot->debug - code->address - at),
				      .complaint_size = strlen(boot->complaint) };
	vec_extend(&code->stubs.code, sizeof(fields));
	fields.variable = emit_text(code, at, boot->variable);
	fields.symbol = emit_text(code, at, boot->symbol);
	fields.complaint = emit_text(code, at, boot->complaint);
	fields.paths = (int32_t)(size_of(code) - at);
	for (const char *const *path = boot->paths; *path; path++)
		emit_text(code, at, *path);
	emit_text(code, at, "");
	memcpy(code->stubs.code.items + at, &fields, sizeof(fields));
	return address;
}

void arch_link_trampolines(struct arch_trampolines *code)
{
	VEC_EACH(fixup, &code->stubs.fixups) // Displaced code has only those of FIXUP_MODULE.
		arch_apply_fixup(code->stubs.code.items, *fixup, -code->address);
	uint64_t injection = ROUND_UP(code->address + size_of(code), ARCH_PAGE_SIZE);
	VEC_EACH(use, &code->field_uses)
		arch_apply_fixup(code->stubs.code.items, *use, injection - code->address);
}
