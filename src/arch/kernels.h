// Loops in assembly whose true counts follow from their text. Each architecture has its own.
#pragma once

#ifdef __ASSEMBLER__
// clang-format off
// Starts a kernel's code, and adds it to the table with the counts of one turn.
.macro KERNEL symbol, name, turns, instructions, branches=1, conditional=1, calls=0, \
	indirect=0, returns=0, loads=0, stores=0, system_calls=0
	.section .rodata
.Lname_\symbol:
	.asciz "\name"
	.section .data.rel.ro, "aw"
	.globl kernel_\symbol
	.hidden kernel_\symbol
kernel_\symbol:
	.quad .Lname_\symbol, run_\symbol, \turns
	.quad \instructions, \branches, \conditional, \calls
	.quad \indirect, \returns, \loads, \stores, \system_calls
	.text
	.p2align 6
	.type run_\symbol, %function
run_\symbol:
.endm

.macro TABLE_MARK symbol
	.section .data.rel.ro, "aw"
	.p2align 3
	.globl \symbol
	.hidden \symbol
\symbol:
.endm
// clang-format on
#else
#include <stddef.h>
#include <stdint.h>

enum kernel_count {
	KERNEL_INSTRUCTIONS,
	KERNEL_BRANCHES, // Of every kind.
	KERNEL_CONDITIONAL_BRANCHES,
	KERNEL_CALLS,
	KERNEL_INDIRECT_CALLS,
	KERNEL_RETURNS,
	KERNEL_LOADS,
	KERNEL_STORES,
	KERNEL_SYSTEM_CALLS,
	KERNEL_COUNTS,
};

struct kernel {
	const char *name;
	// Makes at least one turn. The two sweeps and the sled move on by `stride` bytes in each;
	// the others use the first 256 bytes of `memory`.
	void (*run)(uint64_t turns, void *memory, size_t stride);
	uint64_t usual_turns;
	uint64_t each_turn[KERNEL_COUNTS];
};

extern const struct kernel kernels[], kernels_end[];
extern const struct kernel kernel_arithmetic, kernel_load_sweep, kernel_store_sweep,
	kernel_system_calls;

// A store, a load, a long slide of no-ops, and one branch back. So an address in it tells how many
// instructions have passed since each of those.
extern const struct kernel kernel_sled;
// Pushes out of every cache the lines that a sweep would use.
void kernel_evict(uint64_t turns, void *memory, size_t stride);
#endif

#define KERNEL_SWEEP_TURNS 4096
#define KERNEL_SLED_LENGTH 4096
#define KERNEL_SLED_INSTRUCTION_SIZE 4
