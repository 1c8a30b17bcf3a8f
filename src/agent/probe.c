#include "agent/probe.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/stat.h>

// NOLINTNEXTLINE(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp)
extern void *__libc_stack_end; // The top of the first thread's stack.

enum {
	FIRST_STACK_REACH = 64 << 20,	// The kernel maps nothing else within twice this.
	PTHREAD_STACK_REACH = 64 << 10, // It ends at the thread pointer, and may be small.
};

bool probe_is_readable(const void *address, size_t size)
{
	uintptr_t page = page_start((uintptr_t)address), end = (uintptr_t)address + size;
	// The kernel reads the mask before it rejects the operation: EINVAL, not EFAULT.
	while (page && page < end &&
	       SYS(rt_sigprocmask, -1, page, NULL, sizeof(uint64_t)) == -EINVAL)
		page += ARCH_PAGE_SIZE;
	return page >= end && end > (uintptr_t)address;
}

bool probe_is_string(const char *text)
{
	for (size_t size; probe_is_readable(text, 1); text += size) {
		size = ARCH_PAGE_SIZE - (uintptr_t)text % ARCH_PAGE_SIZE;
		if (strnlen(text, size) < size)
			return true;
	}
	return false;
}

bool probe_is_writable(const void *address)
{
	// The kernel ORs the word with 0, in one step, and wakes nobody.
	uint32_t unused;
	return SYS(futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, 0, page_start((uintptr_t)address),
		   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0;
}

bool probe_is_locked(const void *address)
{
	return SYS(msync, page_start((uintptr_t)address), ARCH_PAGE_SIZE, MS_INVALIDATE) == -EBUSY;
}

bool probe_stack_is_readable(const uint64_t *address)
{
	uintptr_t below_first = (uintptr_t)__libc_stack_end - (uintptr_t)address;
	uintptr_t below_pointer = (uintptr_t)__builtin_thread_pointer() - (uintptr_t)address;
	return below_first < FIRST_STACK_REACH ||
	       (thread.is_pthread && below_pointer < PTHREAD_STACK_REACH) ||
	       probe_is_readable(address, sizeof(*address));
}

uintptr_t probe_stack_limit(void)
{
	return (uintptr_t)__libc_stack_end - 2 * (uintptr_t)FIRST_STACK_REACH;
}

bool probe_is_only_thread(void)
{
	enum { OWN_LINKS = 2 }; // As any folder has. Each thread adds one.
	struct stat status = { 0 };
	return SYS(newfstatat, AT_FDCWD, "/proc/self/task", &status) == 0 &&
	       status.st_nlink == OWN_LINKS + 1;
}
