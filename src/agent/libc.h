// Functions that were in libdl and libpthread before glibc 2.34. An older loader kills a program if
// the agent so much as names one, even weakly, so injected.c looks them up. Only an injected
// program needs them, and that has found dlopen already.
#pragma once
#include <dlfcn.h>
#include <gnu/lib-names.h>
#include <pthread.h>

// The last two are NULL in a program that cannot have threads.
#define MOVED_FUNCTIONS(X) \
	X(dladdr) X(dlerror) X(dlopen) X(dlsym) X(pthread_key_create) X(pthread_setspecific)

extern struct moved_functions {
#define X(name) __typeof__(name) *name;
	MOVED_FUNCTIONS(X)
#undef X
} moved __attribute__((visibility("hidden")));
