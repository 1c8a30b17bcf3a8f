// The compiler calls these by itself. libc's use the vector registers, which may hold the arguments
// of a function that a hook has interrupted.
#include "agent/agent.h"

void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
	arch_copy_bytes(to, from, size);
	return to;
}

void *memset(void *to, int byte, size_t size)
{
	arch_fill_bytes(to, byte, size);
	return to;
}

int memcmp(const void *left, const void *right, size_t size)
{
	const volatile uint8_t *a = left, *b = right;
	for (size_t i = 0; i < size; i++)
		if (a[i] != b[i])
			return a[i] - b[i];
	return 0;
}

int strncmp(const char *left, const char *right, size_t most)
{
	const volatile uint8_t *a = (const void *)left, *b = (const void *)right;
	size_t i = 0;
	while (i < most && a[i] && a[i] == b[i])
		i++;
	return i == most ? 0 : a[i] - b[i];
}

// clang turns a memcmp that is only tested for zero into this.
int bcmp(const void *left, const void *right, size_t size) __attribute__((alias("memcmp")));
