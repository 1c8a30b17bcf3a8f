.macro each_register action
	.set place, 0
	.irp name, rax, rcx, rdx, rbx, rsp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
	.if place != 4 * 8
	\action \name
	.endif
	.set place, place + 8
	.endr
.endm

.macro load name
	mov registers + place(%rip), %\name
.endm

.macro save name
	mov %\name, registers + place(%rip)
.endm

.text
.globl machine_run, machine_hook, machine_hook_sum

machine_run:
	.irp name, rbx, rbp, r12, r13, r14, r15, rdi, rsi
	push %\name
	.endr
	mov %rdi, %rsi
	lea registers(%rip), %rdi
	mov $16, %ecx
	rep movsq
	each_register load
	call *(%rsp)
	each_register save
	pop %rsi
	pop %rdi
	lea registers(%rip), %rsi
	mov $16, %ecx
	rep movsq
	.irp name, r15, r14, r13, r12, rbp, rbx
	pop %\name
	.endr
	ret

machine_hook:
	add %rdi, machine_hook_sum(%rip)
	ret

.bss
.p2align 3
registers:
	.zero 16 * 8
machine_hook_sum:
	.zero 8

.section .note.GNU-stack, "", @progbits
