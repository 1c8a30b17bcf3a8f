// Asks the kernel about the program's memory and threads, in ways that change nothing.
#pragma once
#include "agent/agent.h"

bool probe_is_readable(const void *address, size_t size);
bool probe_is_string(const char *text); // Whether it can be read up to its end.
bool probe_is_writable(const void *address);
bool probe_is_locked(const void *address);
// For an address that once lay on some stack. It makes no system call if that is the thread's own.
bool probe_stack_is_readable(const uint64_t *address);
uintptr_t probe_stack_limit(void); // The first thread's stack may grow down to here.
bool probe_is_only_thread(void);   // False if it cannot be told.
