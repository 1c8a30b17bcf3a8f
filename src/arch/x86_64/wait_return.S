// Where a system call that arch_hook_wait has hooked returns to, in the agent. The rest of its
// struct hooked_wait is on the stack: the note, and the address at which the thread goes on.
#define NOTE_SIZE 16
#define RED_ZONE 128

	.text
	.globl arch_wait_return
	.hidden arch_wait_return
	.type wait_return, @function
wait_return:
	.cfi_startproc
	.cfi_def_cfa %rsp, NOTE_SIZE + 8 + RED_ZONE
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
	lea NOTE_SIZE(%rsp), %rsp
	.cfi_adjust_cfa_offset -NOTE_SIZE
	ret $RED_ZONE
	.cfi_endproc
	.size wait_return, . - wait_return

	.section .note.GNU-stack, "", @progbits
