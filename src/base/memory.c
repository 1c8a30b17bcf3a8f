#include "base/memory.h"

#include <string.h>

static void *or_exit(void *memory)
{
	if (!memory) {
		fputs("perfguard: out of memory\n", stderr);
		_exit(2);
	}
	return memory;
}

void *xcalloc(size_t count, size_t size)
{
	return or_exit(calloc(MAX(count, 1), MAX(size, 1)));
}

void *xreallocarray(void *memory, size_t count, size_t size)
{
	return or_exit(reallocarray(memory, MAX(count, 1), size));
}

char *xvasprintf(const char *format, va_list args)
{
	char *text;
	return or_exit(vasprintf(&text, format, args) < 0 ? NULL : text);
}

char *xasprintf(const char *format, ...)
{
	return FORMATTED(format);
}

char *xstrdup(const char *text)
{
	return text ? or_exit(strdup(text)) : NULL;
}

void *xcopy(const void *memory, size_t size)
{
	void *copy = xcalloc(size, 1);
	return size ? memcpy(copy, memory, size) : copy;
}

FILE *xopen_memstream(char **text)
{
	static _Thread_local size_t unused_size; // The text ends with a NUL.
	return or_exit(open_memstream(text, &unused_size));
}
