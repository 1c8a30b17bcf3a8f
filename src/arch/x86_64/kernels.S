// See arch/kernels.h. Each kernel gets its turns in rdi, memory in rsi and a stride in rdx.
#include "arch/kernels.h"

#include <sys/syscall.h>

// Two instructions, one of them a conditional branch.
.macro AGAIN
	dec %rdi
	jnz 1b
	ret
.endm

TABLE_MARK kernels

KERNEL arithmetic, "arithmetic", 500000, instructions=4
1:	add $3, %rax
	xor %rax, %rcx
	AGAIN

KERNEL branches, "branches", 100000, instructions=6, branches=4, conditional=3
1:	test %rdi, %rdi
	jz 2f
	jnz 3f
2:	ud2
3:	jmp 4f
	ud2
4:	AGAIN

// The two ways are equally long, and a pseudo-random bit chooses.
KERNEL guesses, "guesses", 20000, instructions=8, branches=3, conditional=2
	mov $1, %eax
1:	imul $1664525, %eax, %eax
	add $1013904223, %eax
	test %eax, %eax
	js 2f
	nop
	jmp 3f
2:	nop
	jmp 3f
	ud2
3:	AGAIN

KERNEL calls, "calls", 100000, instructions=6, branches=5, calls=2, indirect=1, returns=2, \
	loads=2, stores=2
	lea 2f(%rip), %rax
1:	call 2f
	call *%rax
	AGAIN
2:	ret

// No call announces these returns, so none can be predicted from one.
KERNEL stray_returns, "stray returns", 20000, instructions=4, branches=2, returns=1, \
	loads=1, stores=1
	lea 2f(%rip), %rax
1:	push %rax
	ret
2:	AGAIN

KERNEL memory, "loads and stores", 100000, instructions=5, loads=2, stores=1
1:	mov (%rsi), %rax
	add 64(%rsi), %rax
	mov %rax, 128(%rsi)
	AGAIN

KERNEL strings, "strings", 50000, instructions=7, loads=2, stores=2
	mov %rdi, %r8
	mov %rsi, %r9
1:	mov %r9, %rsi
	lea 128(%r9), %rdi
	lodsb
	stosb
	movsb
	dec %r8
	jnz 1b
	ret

// A repeated instruction retires once, however many bytes it moves.
KERNEL repeated_strings, "rep strings", 5000, instructions=8, loads=32, stores=64
	mov %rdi, %r8
	mov %rsi, %r9
1:	mov %r9, %rsi
	lea 128(%r9), %rdi
	mov $32, %ecx
	rep movsb
	mov $32, %ecx
	rep stosb
	dec %r8
	jnz 1b
	ret

KERNEL load_sweep, "load sweep", KERNEL_SWEEP_TURNS, instructions=4, loads=1
1:	add (%rsi), %rax
	add %rdx, %rsi
	AGAIN

KERNEL store_sweep, "store sweep", KERNEL_SWEEP_TURNS, instructions=4, stores=1
1:	mov %rdi, (%rsi)
	add %rdx, %rsi
	AGAIN

KERNEL system_calls, "system calls", 1000, instructions=4, system_calls=1
1:	mov $SYS_getppid, %eax
	syscall
	AGAIN

// Wider encodings than usual give each instruction but the last four bytes.
KERNEL sled, "sled", 256, instructions=KERNEL_SLED_LENGTH, loads=1, stores=1
1:	{disp8} mov %rdi, (%rsi)
	{disp8} add (%rsi), %rax
	.rept KERNEL_SLED_LENGTH - 5
	{disp8} nopl (%rax)
	.endr
	lea (%rsi, %rdx), %rsi
	sub $1, %rdi
	jnz 1b
	ret

TABLE_MARK kernels_end

	.text
	.globl kernel_evict
	.type kernel_evict, %function
kernel_evict:
1:	clflush (%rsi)
	add %rdx, %rsi
	dec %rdi
	jnz 1b
	mfence
	ret

	.section .note.GNU-stack, "", %progbits
