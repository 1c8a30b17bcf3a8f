// Where the system call of an adopted wait returns to, in the agent. The supervisor has put on the
// stack, beneath the red zone: this address, a struct adopted_wait, and the address after the
// thread's own system call. See x86_aim_at_landing.
#define WAIT_SIZE 16
#define RED_ZONE 128

	.text
	.globl x86_landing
	.hidden x86_landing
	.type x86_land, @function
x86_land:
	.cfi_startproc
	.cfi_def_cfa %rsp, WAIT_SIZE + 8 + RED_ZONE
	.cfi_offset %rip, -(8 + RED_ZONE)
	nop // An unwinder looks up the byte before a return address.
x86_landing:
	pushfq
	.cfi_adjust_cfa_offset 8
	push %rdi
	.cfi_adjust_cfa_offset 8
	lea 16(%rsp), %rdi
	call door_end_wait // A hook, so it keeps every other register.
	pop %rdi
	.cfi_adjust_cfa_offset -8
	popfq
	.cfi_adjust_cfa_offset -8
	lea WAIT_SIZE(%rsp), %rsp
	.cfi_adjust_cfa_offset -WAIT_SIZE
	ret $RED_ZONE
	.cfi_endproc
	.size x86_land, . - x86_land

	.section .note.GNU-stack, "", @progbits
