// Which code is the language's runtime rather than the program's: it is not traced, and it is
// never the culprit, since the caller that asked for its work is the one to change.
#pragma once
#include "base/macros.h"

#define AGENT_FILE "libperfguard-agent.so"

bool runtime_is_libc(const char *path); // The files that may hold the calls in abi/calls.h.
bool runtime_has_module(const char *path);
// For an allocator or the C++ library linked into the program itself. The name is demangled.
bool runtime_has_function(const char *name);
