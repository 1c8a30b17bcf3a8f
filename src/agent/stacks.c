#include "agent/stacks.h"

#include <errno.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern void *__libc_stack_end; // The top of the first thread's stack.

enum {
	FIRST_STACK_REACH = 64 << 20,	// The kernel maps nothing else within twice this.
	PTHREAD_STACK_REACH = 64 << 10, // It ends at the thread's pointer, and may be small.
};

bool stacks_is_readable(const uint64_t *address)
{
	uintptr_t below_first = (uintptr_t)__libc_stack_end - (uintptr_t)address;
	uintptr_t below_pointer = (uintptr_t)__builtin_thread_pointer() - (uintptr_t)address;
	if (below_first < FIRST_STACK_REACH ||
	    (thread.is_pthread && below_pointer < PTHREAD_STACK_REACH))
		return true;
	// This reads its argument before it rejects the operation, so it changes nothing.
	return SYS(rt_sigprocmask, -1, address, NULL, sizeof(*address)) != -EFAULT;
}
