// Where the system call of an adopted wait returns to, in the agent. The supervisor has put on the
// stack, beneath the red zone: this address, a struct adopted_wait, and the address after the
// thread's own system call. See arch_hook_wait_return.
#define WAIT_SIZE 16
#define RED_ZONE 128

	.text
	.globl arch_wait_return
	.hidden arch_wait_return
	.type wait_return, @function
wait_return:
	.cfi_startproc
	.cfi_def_cfa %rsp, WAIT_SIZE + 8 + RED_ZONE
	.cfi_offset %rip, -(8 + RED_ZONE)
	nop // An unwinder looks up the byte before a return address.
arch_wait_return:
	pushfq
	.cfi_adjust_cfa_offset 8
	push %rdi
	.cfi_adjust_cfa_offset 8
	lea 16(%rsp), %rdi
	call control_end_wait // A hook, so it keeps every other register.
	pop %rdi
	.cfi_adjust_cfa_offset -8
	popfq
	.cfi_adjust_cfa_offset -8
	lea WAIT_SIZE(%rsp), %rsp
	.cfi_adjust_cfa_offset -WAIT_SIZE
	ret $RED_ZONE
	.cfi_endproc
	.size wait_return, . - wait_return

	.section .note.GNU-stack, "", @progbits
