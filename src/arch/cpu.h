// What the agent needs of the CPU. Nothing here calls the C library or touches errno.
//
// Besides these functions, the CPU's header defines:
// - ARCH_HOOK marks a function that a stub calls, so that it keeps the program's registers.
// - ARCH_CALL_HOOK(hook, a, b) calls such a function, at no cost to the caller's other paths.
// - ARCH_HOOK_CALLER() is, in a hook, the arch_caller of the function that was patched.
// - ARCH_WRAPPER_CALLER() is a wrapper's own arch_caller.
// - ARCH_SAVE_FRAME_POINTER() is for a function that blocks. The kernel then shows only sp and pc,
//   and its callers may need their frame pointer to be unwound.
#pragma once
#include "arch/machine.h"
#include "base/macros.h"

enum fixup_kind {
	FIXUP_MODULE, // Takes the distance from the stubs to the module's load bias.
	FIXUP_SLOT,   // Takes the offset of the slot pointer from the thread pointer.
};

// A place in the stubs' code that depends on the process.
struct arch_fixup {
	uint32_t offset, kind;
};

// Who called a patched function or a wrapper. Its field `sp` is the call's position on the stack,
// and is lower for a deeper call. Only the next three functions know where the return address is.
struct arch_caller;
static inline uint64_t arch_return_address(struct arch_caller caller);
// That of a frame further out, which lies so many words above sp. 0 means the call's own.
static inline uint64_t arch_outer_return_address(struct arch_caller caller, size_t words_above);
// Whether an earlier call, at this sp, seems not to have returned. The stack there must be mapped.
static inline bool arch_call_is_pending(const uint64_t *sp, uint64_t return_address);

static inline uint64_t arch_ticks(void);
// Whether they come at one rate, whatever the CPU's speed and however deeply it sleeps.
static inline bool arch_ticks_are_invariant(void);
// Returns the result, or minus the errno.
static inline long arch_syscall(long number, long a, long b, long c, long d, long e, long f);
static inline int32_t arch_thread_offset(const void *thread_variable); // From the thread pointer.
static inline bool arch_has_shadow_stack(void);
// These use no vector register.
static inline void arch_copy_bytes(void *to, const void *from, size_t size);
static inline void arch_fill_bytes(void *to, int byte, size_t size);

// Whether a jump there would reach its target, and arch_replace_code could write it.
static inline bool arch_can_jump(uintptr_t from, uintptr_t to);
static inline void arch_encode_jump(uint8_t jump[ARCH_JUMP_SIZE], uintptr_t from, uintptr_t to);
// Another thread runs all of the old code or all of the new. The page must be writable.
static inline void arch_replace_code(uint8_t *site, const uint8_t bytes[ARCH_JUMP_SIZE]);
static inline void arch_apply_fixup(uint8_t *code, struct arch_fixup fixup, uint64_t addend);
// In a function that begins by making this system call: one instruction that a jump can replace.
// Otherwise NULL.
static inline uint8_t *arch_system_call_site(uint8_t *function, uint32_t number);

#include ARCH_CPU_HEADER
