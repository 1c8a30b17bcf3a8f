// How the agent gets into a program that is started, by `run` or by a launcher's exec.
//
// Two entries are added at the end of the environment: LD_PRELOAD, with the agent after whatever
// it named before, and AGENT_VARIABLE. The loader heeds the last LD_PRELOAD, so the user's own
// stays as it is, and the agent takes both entries away before the program can see them.
#pragma once
#include "base/macros.h"

#define PRELOAD_PREFIX "LD_PRELOAD="
// LD_PRELOAD cannot quote these. An agent whose path holds one is named by a descriptor instead,
// in a spelling that the program will not use for a library of its own.
#define PRELOAD_SEPARATORS " :"
#define PRELOAD_FD_PREFIX "/proc/self/./fd/"

enum obstacle {
	OBSTACLE_NONE,
	OBSTACLE_FOREIGN, // Not an ELF file for this CPU.
	OBSTACLE_GO,
	OBSTACLE_STATIC,
	OBSTACLE_OTHER_LIBC,
	OBSTACLE_SANITIZER, // Its runtime must be the first library, or be set up before any other.
};

// Reads up to `size` bytes, and returns how many.
typedef size_t preload_reader(const void *file, void *buffer, size_t size, uint64_t offset);
// What keeps the agent out of this executable.
enum obstacle preload_find_obstacle(preload_reader *read, const void *file);
