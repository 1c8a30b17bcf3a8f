// The code that an injected program starts with. perfguard never runs it, but copies it, and
// appends a struct boot_fields (see trampoline.c). In C it would be:
//
//	if (secure_getenv(variable))
//		(find(symbol) ?: dlsym(dlopen(the first of the paths that loads), symbol))();
//	goto entry;
//
// It looks those functions up by itself, so the program gains no import and needs no new library.

// Each field is a distance from the fields' own start.
#define ENTRY 0
#define DEBUG 4
#define VARIABLE 8
#define SYMBOL 12
#define PATHS 16
#define COMPLAINT 20
#define COMPLAINT_SIZE 24

#define DT_STRTAB 5
#define DT_SYMTAB 6
#define DT_GNU_HASH 0x6ffffef5
#define RTLD_NOW 2
#define POLLOUT 4
#define SYS_write 1
#define SYS_poll 7

.macro field name, register
	movslq \name(%rbx), \register
	add %rbx, \register
.endm

// Jumps to the program if there is no such function.
.macro find name, register
	lea \name(%rip), %r8
	call .Lfind
	test %rax, %rax
	jz .Lleave
	mov %rax, \register
.endm

	.section .rodata
	.globl x86_boot, x86_boot_end
x86_boot:
	endbr64
	mov %rdx, %r15 // The loader's finaliser: with rsp, all that the program expects.
	lea .Lfields(%rip), %rbx
	find .Lsecure_getenv, %r12
	field VARIABLE, %rdi
	call *%r12
	test %rax, %rax
	jz .Lleave
	cmpb $0, (%rax)
	je .Lleave

	find .Ldlopen, %r12
	find .Ldlsym, %r13
	find .Ldlerror, %r14
	find .Lerrno_location, %rax
	call *%rax
	push %rax
	mov (%rax), %eax
	push %rax
	field SYMBOL, %r8 // `perfguard run` may have preloaded another copy, and two would clash.
	call .Lfind
	test %rax, %rax
	jnz .Lstart
	field PATHS, %rbp
.Ltry_path:
	mov %rbp, %rdi
	mov $RTLD_NOW, %esi
	call *%r12
	test %rax, %rax
	jz .Lnext_path
	mov %rax, %rdi
	field SYMBOL, %rsi
	call *%r13
	test %rax, %rax
	jz .Lnext_path
.Lstart:
	call *%rax
	jmp .Lrestore_errno
.Lnext_path:
	inc %rbp
	cmpb $0, -1(%rbp)
	jne .Lnext_path
	cmpb $0, (%rbp)
	jne .Ltry_path

	call *%r14 // Or the program would take our error for its own.
	// A pipe that is full would block the program, and one with no reader would kill it.
	push $2 // A struct pollfd.
	movw $POLLOUT, 4(%rsp)
	mov $SYS_poll, %eax
	mov %rsp, %rdi
	mov $1, %esi
	xor %edx, %edx
	syscall
	cmpw $POLLOUT, 6(%rsp)
	pop %rax
	jne .Lrestore_errno
	mov $SYS_write, %eax
	mov $2, %edi
	field COMPLAINT, %rsi
	mov COMPLAINT_SIZE(%rbx), %edx
	syscall
.Lrestore_errno:
	pop %rdx
	pop %rax
	mov %edx, (%rax)
.Lleave:
	mov %r15, %rdx
	field ENTRY, %rax
	notrack jmp *%rax

// Returns the first definition, in any library, of the name at r8; or 0.
.Lfind:
	mov $5381, %r9d // The name's hash.
	mov %r8, %rsi
1:	movzbl (%rsi), %eax
	inc %rsi
	test %eax, %eax
	jz 2f
	imul $33, %r9d
	add %eax, %r9d
	jmp 1b
2:	field DEBUG, %rax
	mov (%rax), %rax // The loader's r_debug.
	test %rax, %rax
	jz .Lreturn
	mov 8(%rax), %r10 // r_map: the program itself, which is passed over.
.Lnext_library:
	mov 24(%r10), %r10 // l_next
	mov %r10, %rax
	test %rax, %rax
	jz .Lreturn
	mov $DT_GNU_HASH, %edx
	call .Ltable
	cmp (%r10), %rax // Below l_addr if there is none, and in the vDSO, which is not relocated.
	jbe .Lnext_library
	mov %rax, %rsi
	mov 8(%rsi), %eax // The size of the Bloom filter.
	lea 16(%rsi,%rax,8), %rdi // The buckets.
	mov (%rsi), %ecx
	jrcxz .Lnext_library
	mov %r9d, %eax
	xor %edx, %edx
	div %ecx
	mov (%rdi,%rdx,4), %r11d // The number of the first symbol in the bucket.
	test %r11d, %r11d
	jz .Lnext_library
	mov 4(%rsi), %eax // The number of the first symbol that is hashed.
	sub %rax, %rcx
	lea (%rdi,%rcx,4), %rcx // The chains, by symbol number.
.Ltry_symbol:
	mov $DT_SYMTAB, %edx
	call .Ltable
	imul $24, %r11, %rdi
	add %rax, %rdi
	mov $DT_STRTAB, %edx
	call .Ltable
	mov (%rdi), %esi // st_name
	add %rax, %rsi
	mov %r8, %rdx
1:	mov (%rdx), %al
	cmp (%rsi), %al
	jne .Lnext_symbol
	inc %rdx
	inc %rsi
	test %al, %al
	jnz 1b
	cmpw $0, 6(%rdi) // st_shndx
	je .Lnext_symbol
	mov 8(%rdi), %rax // st_value
	add (%r10), %rax
.Lreturn:
	ret
.Lnext_symbol:
	testb $1, (%rcx,%r11,4)
	jnz .Lnext_library
	inc %r11
	jmp .Ltry_symbol

// Returns the value of the dynamic tag rdx in the library r10, or 0.
.Ltable:
	mov 16(%r10), %rax // l_ld
1:	add $16, %rax
	cmp -16(%rax), %rdx
	je 2f
	cmpq $0, -16(%rax)
	jne 1b
	xor %eax, %eax
	ret
2:	mov -8(%rax), %rax
	ret

.Lsecure_getenv:
	.asciz "secure_getenv"
.Ldlopen:
	.asciz "dlopen"
.Ldlsym:
	.asciz "dlsym"
.Ldlerror:
	.asciz "dlerror"
.Lerrno_location:
	.asciz "__errno_location"
.Lfields:
x86_boot_end:

	.section .note.GNU-stack, "", @progbits
