// Allocation that cannot fail, and variables that release themselves at the end of their scope.
#pragma once
#include "base/macros.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

// These exit if out of memory.
void *xcalloc(size_t count, size_t size) __attribute__((returns_nonnull, malloc));
void *xreallocarray(void *memory, size_t count, size_t size) __attribute__((returns_nonnull));
char *xasprintf(const char *format, ...) PRINTF(1) __attribute__((returns_nonnull));
char *xvasprintf(const char *format, va_list args) __attribute__((returns_nonnull));
char *xstrdup(const char *text); // Passes NULL through.
void *xcopy(const void *memory, size_t size) __attribute__((returns_nonnull));
FILE *xopen_memstream(char **text) __attribute__((returns_nonnull));

// In a variadic function whose last named parameter is `format`: its text, which is the caller's.
#define FORMATTED(format)                                   \
	({                                                  \
		va_list args;                               \
		va_start(args, format);                     \
		char *formatted = xvasprintf(format, args); \
		va_end(args);                               \
		formatted;                                  \
	})

// CLEANUP(f) has f called on the variable's address as it goes out of scope.
#define CLEANUP(release) __attribute__((cleanup(release)))
// AUTO(f) marks a pointer for release by f, which DEFINE_AUTO must have introduced.
#define AUTO(release) CLEANUP(release##_auto)
#define DEFINE_AUTO(type, release)                                   \
	static inline void release##_auto(__typeof__(type) *pointer) \
	{                                                            \
		if (*pointer)                                        \
			release(*pointer);                           \
	}

// Hands on what an AUTO pointer owns.
#define take(pointer)                                       \
	({                                                  \
		__typeof__(*(pointer)) taken_ = *(pointer); \
		*(pointer) = NULL;                          \
		taken_;                                     \
	})

#define AUTO_FREE __attribute__((cleanup(free_auto), unused))
static inline void free_auto(void *pointer)
{
	free(*(void **)pointer);
}

#define AUTO_FD __attribute__((cleanup(close_fd), unused))
static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

static inline int take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
