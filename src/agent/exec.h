// Decides which of the programs that a process starts get the agent: those that may be the one to
// guard, or lead to it, and that it cannot harm.
#pragma once
#include "abi/preload.h"
#include "agent/pages.h"

enum obstacle exec_find_obstacle(const char *path); // For a script, its interpreter's.
// Has libc's execve come here, and so every exec, posix_spawn, system and popen. It needs no plan,
// since a launcher does not ask for one.
bool exec_hook(bool is_live);
void exec_unhook(const struct code_map *map, bool is_live);
