#include "binary/unwind/cfi.h"

#include "base/proc.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

// The form that nearly every rule has: the frame's address is a register plus an offset, and each
// saved register lies at an offset from that. libdw takes some microseconds to decode one.
struct plain_rule {
	uint64_t address; // 0 in an empty place.
	int32_t cfa_offset;
	uint8_t cfa_register;
	int16_t saved_at[ARCH_REG_COUNT]; // 0 for one that is unchanged.
};

struct cfi {
	Dwarf_CFI *tables;
	struct plain_rule recent[2048]; // By a hash of the address.
};

struct cfi *cfi_load(Elf *elf)
{
	Dwarf_CFI *tables = dwarf_getcfi_elf(elf);
	if (!tables)
		return NULL;
	struct cfi *cfi = xcalloc(1, sizeof(*cfi));
	cfi->tables = tables;
	return cfi;
}

void cfi_free(struct cfi *cfi)
{
	if (cfi)
		dwarf_cfi_end(cfi->tables);
	free(cfi);
}

static bool read_from(const uint8_t *bytes, size_t size, uint64_t offset, uint64_t *word)
{
	bool is_inside = offset < size && size - offset >= sizeof(*word);
	if (is_inside)
		memcpy(word, bytes + offset, sizeof(*word));
	return is_inside;
}

bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word)
{
	// Saved registers are not read in order. But the page before may not be mapped.
	enum { LOOK_BACK = 256 };
	if (read_from(memory->copy, memory->copy_size, address - memory->sp, word))
		return true;
	struct stack_window *live = memory->live;
	if (!live)
		return false;
	if (read_from(live->bytes, live->size, address - live->start, word))
		return true;
	live->start = address - MIN(address % ARCH_PAGE_SIZE, LOOK_BACK);
	live->size = proc_read_memory(live->tid, live->start, live->bytes, sizeof(live->bytes));
	return read_from(live->bytes, live->size, address - live->start, word);
}

// The state of one of DWARF's expressions.
struct evaluator {
	struct stack_memory *memory;
	const struct arch_registers *registers;
	uint64_t cfa;
	uint64_t stack[8];
	size_t depth;
	bool is_value; // Rather than the address of one.
};

static bool push(struct evaluator *evaluator, uint64_t value)
{
	if (evaluator->depth == LENGTH(evaluator->stack))
		return false;
	evaluator->stack[evaluator->depth++] = value;
	return true;
}

static bool pop(struct evaluator *evaluator, uint64_t *value)
{
	if (!evaluator->depth)
		return false;
	*value = evaluator->stack[--evaluator->depth];
	return true;
}

static bool push_register(struct evaluator *evaluator, uint64_t number, uint64_t offset)
{
	return arch_has_register(evaluator->registers, number) &&
	       push(evaluator, evaluator->registers->values[number] + offset);
}

static bool combine(struct evaluator *evaluator, uint8_t operation, uint64_t left, uint64_t right)
{
	switch (operation) {
	case DW_OP_plus:
		return push(evaluator, left + right);
	case DW_OP_minus:
		return push(evaluator, left - right);
	case DW_OP_mul:
		return push(evaluator, left * right);
	case DW_OP_and:
		return push(evaluator, left & right);
	case DW_OP_shl:
		return push(evaluator, left << right % 64);
	case DW_OP_ge:
		return push(evaluator, (int64_t)left >= (int64_t)right);
	default:
		return false;
	}
}

// The operations that compilers, linkers and libc use in unwind rules.
static bool execute(struct evaluator *evaluator, const Dwarf_Op *op)
{
	uint64_t top, below;
	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(evaluator, op->atom - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_consts:
		return push(evaluator, op->number);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(evaluator, op->atom - DW_OP_breg0, op->number);
	case DW_OP_bregx:
		return push_register(evaluator, op->number, op->number2);
	case DW_OP_regx:
		evaluator->is_value = true;
		return push_register(evaluator, op->number, 0);
	case DW_OP_call_frame_cfa:
		return push(evaluator, evaluator->cfa);
	case DW_OP_stack_value:
		evaluator->is_value = true;
		return true;
	case DW_OP_plus_uconst:
		return pop(evaluator, &top) && push(evaluator, top + op->number);
	case DW_OP_deref:
		return pop(evaluator, &top) && stack_memory_read(evaluator->memory, top, &top) &&
		       push(evaluator, top);
	case DW_OP_drop:
		return pop(evaluator, &top);
	default:
		return pop(evaluator, &top) && pop(evaluator, &below) &&
		       combine(evaluator, op->atom, below, top);
	}
}

static bool evaluate(struct evaluator evaluator, const Dwarf_Op *ops, size_t count, uint64_t *value)
{
	for (size_t i = 0; i < count; i++)
		if (!execute(&evaluator, &ops[i]))
			return false;
	return pop(&evaluator, value) &&
	       (evaluator.is_value || stack_memory_read(evaluator.memory, *value, value));
}

static enum cfi_result step_by_expressions(Dwarf_Frame *frame, struct stack_memory *memory,
					   struct arch_registers *registers)
{
	Dwarf_Op *ops, room[3];
	size_t count;
	struct evaluator evaluator = { .memory = memory, .registers = registers, .is_value = true };
	if (dwarf_frame_register(frame, ARCH_REG_PC, room, &ops, &count) < 0)
		return CFI_STUCK;
	if (!count)
		return CFI_OUTERMOST;
	if (dwarf_frame_cfa(frame, &ops, &count) < 0 ||
	    !evaluate(evaluator, ops, count, &evaluator.cfa))
		return CFI_STUCK;
	bool is_signal;
	dwarf_frame_info(frame, NULL, NULL, &is_signal);

	evaluator.is_value = false;
	struct arch_registers caller = *registers; // A register with no rule is unchanged.
	for (int number = 0; number < ARCH_REG_COUNT; number++) {
		uint64_t value;
		if (dwarf_frame_register(frame, number, room, &ops, &count) < 0 || !count)
			continue;
		caller.known &= ~(1U << number);
		if (evaluate(evaluator, ops, count, &value))
			arch_set_register(&caller, number, value);
	}
	if (!arch_has_register(&caller, ARCH_REG_PC) ||
	    (!is_signal && evaluator.cfa <= registers->values[ARCH_REG_SP]))
		return CFI_STUCK;
	if (!is_signal)
		arch_set_register(&caller, ARCH_REG_SP, evaluator.cfa);
	*registers = caller;
	return is_signal ? CFI_INTERRUPTED : CFI_STEPPED;
}

static bool make_plain(Dwarf_Frame *frame, struct plain_rule *rule)
{
	Dwarf_Op *ops, room[3];
	size_t count;
	bool is_signal;
	dwarf_frame_info(frame, NULL, NULL, &is_signal);
	if (is_signal || dwarf_frame_cfa(frame, &ops, &count) < 0 || count != 1 ||
	    ops[0].atom != DW_OP_bregx || ops[0].number >= ARCH_REG_COUNT ||
	    ops[0].number2 > INT32_MAX)
		return false;
	rule->cfa_register = ops[0].number;
	rule->cfa_offset = (int32_t)ops[0].number2;
	for (int number = 0; number < ARCH_REG_COUNT; number++) {
		if (number == ARCH_REG_SP ||
		    dwarf_frame_register(frame, number, room, &ops, &count) < 0 || !count)
			continue;
		if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa ||
		    ops[1].atom != DW_OP_plus_uconst || (int64_t)ops[1].number >= 0 ||
		    (int64_t)ops[1].number < INT16_MIN)
			return false;
		rule->saved_at[number] = (int16_t)ops[1].number;
	}
	return rule->saved_at[ARCH_REG_PC];
}

static enum cfi_result step_by_plain_rule(const struct plain_rule *rule,
					  struct stack_memory *memory,
					  struct arch_registers *registers)
{
	uint64_t cfa = registers->values[rule->cfa_register] + rule->cfa_offset, value;
	if (!arch_has_register(registers, rule->cfa_register) ||
	    cfa <= registers->values[ARCH_REG_SP])
		return CFI_STUCK;
	if (!stack_memory_read(memory, cfa + rule->saved_at[ARCH_REG_PC], &value))
		return memory->live ? CFI_STUCK : CFI_PAST_COPY;
	for (int number = 0; number < ARCH_REG_COUNT; number++) {
		uint64_t place = cfa + rule->saved_at[number];
		// Compilers leave a rule standing after the epilogue has popped its register.
		if (!rule->saved_at[number] || (!memory->live && place < memory->sp))
			continue;
		registers->known &= ~(1U << number);
		if (stack_memory_read(memory, place, &value))
			arch_set_register(registers, number, value);
	}
	arch_set_register(registers, ARCH_REG_SP, cfa);
	return CFI_STEPPED;
}

enum cfi_result cfi_step(struct cfi *cfi, uint64_t address, struct stack_memory *memory,
			 struct arch_registers *registers)
{
	if (!cfi || !address)
		return CFI_STUCK;
	struct plain_rule *kept = &cfi->recent[hash_mix(0, address) % LENGTH(cfi->recent)];
	if (kept->address != address) {
		AUTO_FREE Dwarf_Frame *frame = NULL;
		struct plain_rule rule = { address };
		if (dwarf_cfi_addrframe(cfi->tables, address, &frame) < 0)
			return CFI_STUCK;
		if (!make_plain(frame, &rule))
			return step_by_expressions(frame, memory, registers);
		*kept = rule;
	}
	return step_by_plain_rule(kept, memory, registers);
}
