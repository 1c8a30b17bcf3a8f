// Takes our two entries out of the program's environment, and puts them into that of a program that
// it starts. See abi/preload.h.
#pragma once
#include "agent/agent.h"

// Reads the entries. Returns the value of AGENT_VARIABLE, or NULL if there is none.
const char *environment_read(char **environment);
void environment_clean(char **environment); // The one that the kernel gave the process.
const char *environment_agent_path(void);
const char *environment_search_path(void); // The program's PATH; empty if it has none.
// Calls execve with the entries added. Returns minus the errno; E2BIG also if they cannot be added.
long environment_exec(const char *path, char *const *argv, char *const *environment);
