#include "unwind/cfi.h"

#include "base/proc.h"

#include <dwarf.h>

static bool read_from(const uint8_t *bytes, size_t size, uint64_t offset, uint64_t *word)
{
	bool is_inside = offset < size && size - offset >= sizeof(*word);
	if (is_inside)
		memcpy(word, bytes + offset, sizeof(*word));
	return is_inside;
}

bool stack_memory_read(struct stack_memory *memory, uint64_t address, uint64_t *word)
{
	enum { LOOK_BACK = 256 }; // Saved registers are not read in order.
	const struct capture *capture = memory->capture;
	uint64_t sp = capture->registers.values[X86_REG_SP];
	if (read_from(capture->stack, capture->stack_size, address - sp, word) ||
	    read_from(memory->window, memory->window_size, address - memory->window_start, word))
		return true;
	memory->window_start = address - MIN(address % 4096, LOOK_BACK);
	memory->window_size = proc_read_memory(capture->tid, memory->window_start, memory->window,
					       sizeof(memory->window));
	return read_from(memory->window, memory->window_size, address - memory->window_start, word);
}

struct machine {
	struct stack_memory *memory;
	const struct x86_registers *registers;
	uint64_t cfa;
	uint64_t stack[8];
	size_t depth;
	bool is_value; // Rather than the address of one.
};

static bool push(struct machine *machine, uint64_t value)
{
	if (machine->depth == LENGTH(machine->stack))
		return false;
	machine->stack[machine->depth++] = value;
	return true;
}

static bool push_register(struct machine *machine, uint64_t number, uint64_t offset)
{
	return number < X86_REG_COUNT && (machine->registers->known >> number & 1) &&
	       push(machine, machine->registers->values[number] + offset);
}

static bool combine(uint8_t operation, uint64_t *left, uint64_t right)
{
	switch (operation) {
	case DW_OP_plus:
		*left += right;
		return true;
	case DW_OP_minus:
		*left -= right;
		return true;
	case DW_OP_mul:
		*left *= right;
		return true;
	case DW_OP_and:
		*left &= right;
		return true;
	case DW_OP_shl:
		*left <<= right % 64;
		return true;
	case DW_OP_ge:
		*left = (int64_t)*left >= (int64_t)right;
		return true;
	default:
		return false;
	}
}

// The operations that compilers, linkers and libc use in unwind rules.
static bool execute(struct machine *machine, const Dwarf_Op *op)
{
	uint64_t *top = machine->depth ? &machine->stack[machine->depth - 1] : NULL;
	switch (op->atom) {
	case DW_OP_lit0 ... DW_OP_lit31:
		return push(machine, op->atom - DW_OP_lit0);
	case DW_OP_const1u ... DW_OP_consts:
		return push(machine, op->number);
	case DW_OP_breg0 ... DW_OP_breg31:
		return push_register(machine, op->atom - DW_OP_breg0, op->number);
	case DW_OP_bregx:
		return push_register(machine, op->number, op->number2);
	case DW_OP_regx:
		machine->is_value = true;
		return push_register(machine, op->number, 0);
	case DW_OP_call_frame_cfa:
		return push(machine, machine->cfa);
	case DW_OP_stack_value:
		machine->is_value = true;
		return true;
	case DW_OP_plus_uconst:
		return top && combine(DW_OP_plus, top, op->number);
	case DW_OP_deref:
		return top && stack_memory_read(machine->memory, *top, top);
	case DW_OP_drop:
		return top && machine->depth--;
	default:
		return machine->depth >= 2 && combine(op->atom, top - 1, *top) && machine->depth--;
	}
}

static bool evaluate(struct machine machine, const Dwarf_Op *ops, size_t count, uint64_t *value)
{
	for (size_t i = 0; i < count; i++)
		if (!execute(&machine, &ops[i]))
			return false;
	if (!machine.depth)
		return false;
	*value = machine.stack[machine.depth - 1];
	return machine.is_value || stack_memory_read(machine.memory, *value, value);
}

enum cfi_result cfi_step(Dwarf_CFI *cfi, uint64_t address, struct stack_memory *memory,
			 struct x86_registers *registers)
{
	AUTO_FREE Dwarf_Frame *frame = NULL;
	Dwarf_Op *ops, room[3];
	size_t count;
	struct machine machine = { .memory = memory, .registers = registers, .is_value = true };
	if (!cfi || dwarf_cfi_addrframe(cfi, address, &frame) < 0 ||
	    dwarf_frame_register(frame, X86_REG_PC, room, &ops, &count) < 0)
		return CFI_STUCK;
	if (!count)
		return CFI_OUTERMOST;
	if (dwarf_frame_cfa(frame, &ops, &count) < 0 ||
	    !evaluate(machine, ops, count, &machine.cfa))
		return CFI_STUCK;
	bool is_signal;
	dwarf_frame_info(frame, NULL, NULL, &is_signal);

	machine.is_value = false;
	struct x86_registers caller = *registers; // A register with no rule is unchanged.
	for (int number = 0; number < X86_REG_COUNT; number++) {
		uint64_t value;
		if (dwarf_frame_register(frame, number, room, &ops, &count) < 0 || !count)
			continue;
		caller.known &= ~(1U << number);
		if (evaluate(machine, ops, count, &value))
			x86_set_register(&caller, number, value);
	}
	if (!(caller.known >> X86_REG_PC & 1) ||
	    (!is_signal && machine.cfa <= registers->values[X86_REG_SP]))
		return CFI_STUCK;
	if (!is_signal)
		x86_set_register(&caller, X86_REG_SP, machine.cfa);
	*registers = caller;
	return is_signal ? CFI_INTERRUPTED : CFI_STEPPED;
}
