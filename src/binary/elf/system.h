// Which code is the system's rather than the program's: it is not traced, and it is
// never the culprit, since the caller that asked for its work is the one to change.
#pragma once
#include "binary/elf/image.h"

#define AGENT_FILE "libperfguard-agent.so"

bool system_is_libc(const char *path); // The files that may hold the calls in abi/calls.h.
bool system_has_module(const char *path);
// For an allocator or the C++ library linked into the program itself. The name is demangled.
bool system_has_function(const char *name);
// The module that holds a language's interpreter, and none of the program's own loops.
bool system_is_interpreter(const struct image *image);
bool system_runs_scripts(const struct image *image);	  // It is an interpreter, or loads one.
bool system_only_runs_scripts(const struct image *image); // And is no server that has one built in.
bool system_is_script(const char *path);		  // By its name.
bool system_loads_code(const char *name);		  // A JIT runtime's function, by its name.
// The start of the function in which its runtime frees all before it exits, or 0.
uint64_t system_runtime_end(const struct image *image);
bool system_is_openssl(const char *path);
