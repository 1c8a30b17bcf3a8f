// Copies of the seccomp filters that the program has installed, in any thread. The agent runs them
// before each system call of its own: see filters_forbid in agent.h.
#pragma once
#include "abi/seccomp.h"

void filters_add(const struct sock_fprog *filter);
void filters_forbid_all(void);
// Filters outlast an exec, and the next program's agent would not know of them.
bool filters_allow_start(void);
