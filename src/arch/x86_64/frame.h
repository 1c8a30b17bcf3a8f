// Registers and stack frames, for the unwinder.
#pragma once
#include "base/macros.h"

#include <sys/user.h>

// DWARF's numbering.
enum {
	X86_REG_FP = 6,
	X86_REG_SP = 7,
	X86_REG_PC = 16,
	X86_REG_COUNT = 17,
};

struct x86_registers {
	uint64_t values[X86_REG_COUNT];
	uint32_t known; // A bit for each.
};

static inline void x86_set_register(struct x86_registers *registers, unsigned number,
				    uint64_t value)
{
	registers->values[number] = value;
	registers->known |= 1U << number;
}

// From the X86_REG_COUNT words that perf gives when asked for SAMPLED_REGISTERS.
struct x86_registers x86_registers_from_perf(const uint64_t *words);
struct x86_registers x86_registers_from_ptrace(const struct user_regs_struct *user);

// If the stop made a system call fail with EINTR, changes the registers so that the kernel runs it
// again, and returns true. Should a real signal arrive meanwhile, the call still fails as it must.
bool x86_restart_interrupted_call(struct user_regs_struct *user);

// Whether the function keeps a frame pointer; if so, how far below that its prologue leaves sp.
bool x86_frame_pointer_distance(const uint8_t *code, size_t size, size_t *distance);

enum x86_call {
	X86_NO_CALL,
	X86_DIRECT_CALL, // Or one through the global offset table: it too has one target.
	X86_INDIRECT_CALL,
};

// Looks at the X86_CALL_LOOKBACK bytes that end at a return address. *distance is how far from
// there the callee lies, or 0 if the instruction does not tell.
enum { X86_CALL_LOOKBACK = 7 };
enum x86_call x86_call_before(const uint8_t *bytes, int32_t *distance);
