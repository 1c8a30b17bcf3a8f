#pragma once
#include <elf.h>
#include <sys/user.h>

#define ARCH_CPU_HEADER "arch/x86_64/cpu.h"
#define ARCH_ELF_MACHINE EM_X86_64

enum {
	ARCH_PAGE_SIZE = 4096,
	ARCH_JUMP_SIZE = 5,
	ARCH_PATCH_BLOCK = 16, // The most code that can be replaced in one step.
};

// DWARF's numbering.
enum {
	ARCH_REG_FP = 6,
	ARCH_REG_SP = 7,
	ARCH_REG_PC = 16,
	ARCH_REG_COUNT = 17,
};

typedef struct user_regs_struct arch_user_regs;

// In perf's numbering: ax to ip, and r8 to r15.
#define ARCH_SAMPLED_REGISTERS 0xff01ffULL
