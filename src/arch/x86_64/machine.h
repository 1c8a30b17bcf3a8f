// The constants that code for any CPU may use.
#pragma once
#include <elf.h>
#include <sys/user.h>

#define ARCH_CPU_HEADER "arch/x86_64/cpu.h" // Implements arch/cpu.h.
#define ARCH_NAME "x86-64"		    // For messages, as is the next.
#define ARCH_DESCRIPTION "64-bit x86"
#define ARCH_UNAME "x86_64"
#define ARCH_ELF_MACHINE EM_X86_64
#define ARCH_AUDIT AUDIT_ARCH_X86_64 // As a seccomp filter sees it.
#define ARCH_CLOCK_SOURCE "tsc"	     // The kernel's name for what arch_ticks reads.
#define ARCH_VDSO_CLOCK "__vdso_clock_gettime"

// The note by which a file says that it can run with a shadow stack, and how to run without one.
#define ARCH_SHADOW_STACK_PROPERTY GNU_PROPERTY_X86_FEATURE_1_AND
#define ARCH_SHADOW_STACK_BIT GNU_PROPERTY_X86_FEATURE_1_SHSTK
#define ARCH_SHADOW_STACK_ADVICE "Start it without glibc.cpu.hwcaps=SHSTK in GLIBC_TUNABLES."

enum {
	ARCH_PAGE_SIZE = 4096,
	ARCH_JUMP_SIZE = 5,	     // Of the jump that a site gets.
	ARCH_JUMP_REACH = INT32_MAX, // In either direction.
	ARCH_LONGEST_SITE = ARCH_JUMP_SIZE - 1 + 15,
	ARCH_LONGEST_CALL = 7,
	ARCH_LONGEST_PLT_ENTRY = 16,
	ARCH_JUMP_TABLE_ENTRY = 4,
	ARCH_SAVED_FP_BELOW = 8, // From a frame's saved return address to its saved frame pointer.
	ARCH_EXTRA_STATE_SIZE = 16384, // Room for the registers that arch_user_regs lacks.
};

// In DWARF's numbering. ARCH_REG_PC is the column in which unwind rules give the return address.
enum { ARCH_REG_FP = 6, ARCH_REG_SP = 7, ARCH_REG_PC = 16, ARCH_REG_COUNT = 17 };
enum { ARCH_REG_HOTSPOT_BCP = 13 }; // Where the JVM's interpreter keeps its place in the bytecode.
enum { ARCH_REG_PHP_OPLINE = 15 };  // Likewise for PHP's, when GCC has built it.
enum { ARCH_PUSH_FP = 0x55, ARCH_POP_FP = 0x5d }; // Each is a whole instruction.
enum { ARCH_STACK_ALIGNMENT = 16 };		  // At a call.
// The unwind rules at a function's entry, with offsets in words below the CFA.
#define ARCH_ENTRY_RULES DW_CFA_def_cfa, ARCH_REG_SP, 8, DW_CFA_offset + ARCH_REG_PC, 1
// What unwinding needs of each sample, in perf's numbering: ax to ip, and r8 to r15.
#define ARCH_SAMPLED_REGISTERS 0xff01ffULL

typedef struct user_regs_struct arch_user_regs; // Only this folder names its fields.
