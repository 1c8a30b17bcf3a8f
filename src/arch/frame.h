// Registers and stack frames, for the unwinder.
#pragma once
#include "arch/machine.h"
#include "base/macros.h"

struct arch_registers {
	uint64_t values[ARCH_REG_COUNT];
	uint32_t known; // A bit for each.
};

static inline void arch_set_register(struct arch_registers *registers, unsigned number,
				     uint64_t value)
{
	registers->values[number] = value;
	registers->known |= 1U << number;
}

static inline bool arch_has_register(const struct arch_registers *registers, uint64_t number)
{
	return number < ARCH_REG_COUNT && (registers->known >> number & 1);
}

// There is a word for each bit of perf's mask. Without all ARCH_SAMPLED_REGISTERS, none is known.
struct arch_registers arch_registers_from_perf(const uint64_t *words, uint64_t mask);
struct arch_registers arch_registers_from_ptrace(const arch_user_regs *user);
// The caller's pc and sp, given that a frame has saved its return address at `place`.
struct arch_registers arch_registers_of_caller(uint64_t return_address, uint64_t place);

// For the user's registers of a sample: whether the thread was in a system call, and if so its
// first argument.
bool arch_first_call_argument(const struct arch_registers *registers, uint64_t *argument);

// An address within the call. The return address itself may lie in the next function.
static inline uint64_t arch_call_site(uint64_t return_address)
{
	return return_address - 1;
}

// Whether the function keeps a frame pointer; if so, how far below that its prologue leaves sp.
bool arch_frame_pointer_distance(const uint8_t *code, size_t size, size_t *distance);

enum arch_call {
	ARCH_NO_CALL,
	ARCH_DIRECT_CALL, // Or one through the global offset table: it too has one target.
	ARCH_INDIRECT_CALL,
};

// Looks at the ARCH_LONGEST_CALL bytes that end at a return address. *distance is how far from
// there the callee lies, or 0 if the instruction does not tell.
enum arch_call arch_call_before(const uint8_t *bytes, int32_t *distance);
