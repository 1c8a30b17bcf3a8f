// Functions that glibc moved into libc.so.6, or added, later than the oldest one that we enter.
// Named by their first versions, and weakly, they let the agent load into any glibc: a helper that
// gets it must not die of it. Only an injected program calls them, and that has found dlopen.
#pragma once
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>

#define FIRST_VERSION(name)                                 \
	extern __typeof__(name) name __attribute__((weak)); \
	__asm__(".symver " #name ", " #name "@GLIBC_2.2.5")

FIRST_VERSION(dladdr);
FIRST_VERSION(dlerror);
FIRST_VERSION(dlopen);
FIRST_VERSION(dlsym);
// These two are NULL in a program that cannot have threads.
FIRST_VERSION(pthread_key_create);
FIRST_VERSION(pthread_setspecific);
