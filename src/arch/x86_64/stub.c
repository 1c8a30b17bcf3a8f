#include "arch/stub.h"

#include "arch/x86_64/decode.h"
#include "arch/x86_64/emit.h"

static void emit_fixup(struct arch_stubs *stubs, enum fixup_kind kind, uint32_t value)
{
	vec_push(&stubs->fixups, { .offset = stubs->code.count, .kind = kind });
	emit_u32(stubs, value);
}

// A distance to an address in the module, from the end of an instruction with `rest` more bytes.
static void emit_distance(struct arch_stubs *stubs, uint64_t target, size_t rest)
{
	emit_fixup(stubs, FIXUP_MODULE, target - (stubs->code.count + 4 + rest));
}

static void emit_hook_operand(struct arch_stubs *stubs, unsigned hook)
{
	emit_u32(stubs, hook * sizeof(uint64_t) - (stubs->code.count + 4));
}

void arch_stubs_init(struct arch_stubs *stubs, unsigned hook_count)
{
	*stubs = (struct arch_stubs){ 0 };
	vec_extend(&stubs->code, ROUND_UP(hook_count * sizeof(uint64_t), 64));
}

void arch_stubs_free(struct arch_stubs *stubs)
{
	vec_free(&stubs->code);
	vec_free(&stubs->fixups);
}

// Stubs may push: at a function's entry, nothing below the return address is in use.
void arch_emit_hook_call(struct arch_stubs *stubs, unsigned hook, uint32_t argument)
{
	EMIT(stubs, 0x57, 0xbf); // push rdi; mov edi, argument
	emit_u32(stubs, argument);
	EMIT(stubs, 0xff, 0x15); // call [rip + hook]
	emit_hook_operand(stubs, hook);
	EMIT(stubs, 0x5f); // pop rdi
}

void arch_emit_hook_jump(struct arch_stubs *stubs, unsigned hook)
{
	EMIT(stubs, 0xff, 0x25); // jmp [rip + hook]
	emit_hook_operand(stubs, hook);
}

static void emit_load_slot(struct arch_stubs *stubs)
{
	EMIT(stubs, 0x50, 0x64, 0x48, 0x8b, 0x04, 0x25); // push rax; mov rax, fs:[slot pointer]
	emit_fixup(stubs, FIXUP_SLOT, 0);
}

void arch_emit_vote(struct arch_stubs *stubs, size_t votes_at, unsigned guard)
{
	// A whole word: the agent loads it as one, and a narrower store would stall that load.
	uint8_t word = votes_at + guard / 64 * sizeof(uint64_t);
	emit_load_slot(stubs);
	if (guard % 64 < 31) {
		EMIT(stubs, 0x48, 0x81, 0x48, word); // or qword [rax + word], bit
		emit_u32(stubs, UINT32_C(1) << guard % 64);
	} else {
		EMIT(stubs, 0x48, 0x0f, 0xba, 0x68, word, guard % 64); // bts qword [rax + word], n
	}
	EMIT(stubs, 0x58); // pop rax
}

// A moved call leaves the original return address, so that exceptions and debuggers still find
// the function's unwind rules.
static void emit_return_address(struct arch_stubs *stubs, uint64_t address)
{
	EMIT(stubs, 0x50, 0x50, 0x48, 0x8d, 0x05); // push rax; push rax; lea rax, [rip + address]
	emit_distance(stubs, address, 0);
	EMIT(stubs, 0x48, 0x89, 0x44, 0x24, 0x08, 0x58); // mov [rsp + 8], rax; pop rax
}

static void emit_moved(struct arch_stubs *stubs, const ZydisDecodedInstruction *insn,
		       const uint8_t *code, uint64_t address)
{
	bool is_call = insn->meta.category == ZYDIS_CATEGORY_CALL;
	uint64_t target = x86_target(insn, address);
	if (is_call)
		emit_return_address(stubs, address + insn->length);

	if (x86_is_branch(insn)) {
		if (insn->meta.category == ZYDIS_CATEGORY_COND_BR)
			EMIT(stubs, 0x0f, 0x80 | (insn->opcode & 0x0f));
		else
			EMIT(stubs, 0xe9);
		emit_distance(stubs, target, 0);
	} else if (is_call) {
		EMIT(stubs, 0xff, 0x25); // jmp [rip + target]
		emit_distance(stubs, target, 0);
	} else if (x86_is_rip_relative(insn)) {
		size_t before = insn->raw.disp.offset, rest = insn->length - before - 4;
		emit(stubs, code, before);
		emit_distance(stubs, target, rest);
		emit(stubs, code + before + 4, rest);
	} else {
		emit(stubs, code, insn->length);
	}
}

void arch_emit_displaced(struct arch_stubs *stubs, const struct arch_site *site)
{
	ZydisDecodedInstruction insn;
	for (size_t at = 0;
	     at < site->size && x86_decode(site->code + at, site->size - at, false, &insn);
	     at += insn.length)
		emit_moved(stubs, &insn, site->code + at, site->address + at);
	EMIT(stubs, 0xe9);
	emit_distance(stubs, site->address + site->size, 0);
}
