// See arch/kernels.h. Each kernel gets its turns in x0, memory in x1 and a stride in x2.
#include "arch/kernels.h"

#include <sys/syscall.h>

// Two instructions, one of them a conditional branch.
.macro AGAIN turns=x0, link=x30
	subs \turns, \turns, #1
	b.ne 1b
	ret \link
.endm

TABLE_MARK kernels

KERNEL arithmetic, "arithmetic", 500000, instructions=4
1:	add x3, x3, #3
	eor x4, x4, x3
	AGAIN

KERNEL branches, "branches", 100000, instructions=6, branches=4, conditional=3
1:	cmp x0, #0
	b.eq 2f
	b.ne 3f
2:	brk #0
3:	b 4f
	brk #0
4:	AGAIN

// The two ways are equally long, and a pseudo-random bit chooses.
KERNEL guesses, "guesses", 20000, instructions=6, branches=3, conditional=2
	mov w3, #1
	ldr w4, =1664525
	ldr w5, =1013904223
1:	madd w3, w3, w4, w5
	tbnz w3, #31, 2f
	nop
	b 3f
2:	nop
	b 3f
	brk #0
3:	AGAIN

KERNEL calls, "calls", 100000, instructions=6, branches=5, calls=2, indirect=1, returns=2
	mov x9, x30
	adr x3, 2f
1:	bl 2f
	blr x3
	AGAIN link=x9
2:	ret

// No call announces these returns, so none can be predicted from one.
KERNEL stray_returns, "stray returns", 20000, instructions=4, branches=2, returns=1
	mov x9, x30
1:	adr x30, 2f
	ret
2:	AGAIN link=x9

KERNEL memory, "loads and stores", 100000, instructions=5, loads=2, stores=1
1:	ldr x3, [x1]
	ldr x4, [x1, #64]
	str x3, [x1, #128]
	AGAIN

// The nearest that this architecture has to string instructions: they move their own pointers.
KERNEL strings, "strings", 50000, instructions=6, loads=1, stores=1
1:	mov x3, x1
	add x4, x1, #128
	ldrb w5, [x3], #1
	strb w5, [x4], #1
	AGAIN

KERNEL load_sweep, "load sweep", KERNEL_SWEEP_TURNS, instructions=4, loads=1
1:	ldr x3, [x1]
	add x1, x1, x2
	AGAIN

KERNEL store_sweep, "store sweep", KERNEL_SWEEP_TURNS, instructions=4, stores=1
1:	str x0, [x1]
	add x1, x1, x2
	AGAIN

KERNEL system_calls, "system calls", 1000, instructions=4, system_calls=1
	mov x9, x0
1:	mov x8, #SYS_getppid
	svc #0
	AGAIN turns=x9

KERNEL sled, "sled", 256, instructions=KERNEL_SLED_LENGTH, loads=1, stores=1
1:	str x0, [x1]
	ldr x3, [x1]
	.rept KERNEL_SLED_LENGTH - 5
	nop
	.endr
	add x1, x1, x2
	AGAIN

TABLE_MARK kernels_end

	.text
	.globl kernel_evict
	.type kernel_evict, %function
kernel_evict:
1:	dc civac, x1
	add x1, x1, x2
	subs x0, x0, #1
	b.ne 1b
	dsb ish
	ret

	.section .note.GNU-stack, "", %progbits
