// What the agent needs of the CPU. Nothing here calls the C library or touches errno.
#pragma once
#include "arch/machine.h"

#include ARCH_CPU_HEADER

// Who called a patched function or a wrapper. Its field `sp` is the call's position on the stack,
// and is lower for a deeper call. Only these functions know where the return address is.
struct arch_caller;

static inline uint64_t arch_return_address(struct arch_caller caller);
// That of a frame further out, which lies so many words above sp. 0 means the call's own.
static inline uint64_t arch_outer_return_address(struct arch_caller caller, size_t words_above);
// Whether an earlier call, at this sp, seems not to have returned. The stack there must be mapped.
static inline bool arch_call_is_pending(const uint64_t *sp, uint64_t return_address);
