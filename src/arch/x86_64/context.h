// The saved registers of a thread that is about to make a system call, as the agent gets them.
#pragma once
#include "base/macros.h"

#include <ucontext.h>

static inline long x86_first_argument(const ucontext_t *context)
{
	return context->uc_mcontext.gregs[REG_RDI];
}

// Makes the call on the thread's behalf, by calling `code`, and moves the thread past its own.
static inline void x86_complete_system_call(ucontext_t *context, long number, uint64_t code)
{
	enum { SYSCALL_SIZE = 2 };
	greg_t *saved = context->uc_mcontext.gregs;
	register long r10 __asm__("r10") = saved[REG_R10], r8 __asm__("r8") = saved[REG_R8],
			  r9 __asm__("r9") = saved[REG_R9];
	__asm__ volatile("call *%1"
			 : "+a"(number)
			 : "r"(code), "D"(saved[REG_RDI]), "S"(saved[REG_RSI]), "d"(saved[REG_RDX]),
			   "r"(r10), "r"(r8), "r"(r9)
			 : "rcx", "r11", "memory");
	saved[REG_RAX] = number;
	saved[REG_RIP] += SYSCALL_SIZE;
}
