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

// From the ARCH_REG_COUNT words that perf gives when asked for ARCH_SAMPLED_REGISTERS.
struct arch_registers arch_registers_from_perf(const uint64_t *words);
// There is a word for each bit of the mask, as in perf's sample_regs_user.
struct arch_registers arch_registers_from_perf_mask(const uint64_t *words, uint64_t mask);
struct arch_registers arch_registers_from_ptrace(const arch_user_regs *user);

// If the stop made a system call fail with EINTR, changes the registers so that the kernel runs it
// again, and returns true. Should a real signal arrive meanwhile, the call still fails as it must.
bool arch_restart_interrupted_call(arch_user_regs *user);

// Whether the function keeps a frame pointer; if so, how far below that its prologue leaves sp.
bool arch_frame_pointer_distance(const uint8_t *code, size_t size, size_t *distance);

enum arch_call {
	ARCH_NO_CALL,
	ARCH_DIRECT_CALL, // Or one through the global offset table: it too has one target.
	ARCH_INDIRECT_CALL,
};

// Looks at the ARCH_CALL_LOOKBACK bytes that end at a return address. *distance is how far from
// there the callee lies, or 0 if the instruction does not tell.
enum { ARCH_CALL_LOOKBACK = 7 };
enum arch_call arch_call_before(const uint8_t *bytes, int32_t *distance);
