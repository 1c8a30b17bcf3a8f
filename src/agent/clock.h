// The kernel's clock, for machines where the CPU's ticks cannot be trusted.
#pragma once
#include "agent/agent.h"

void clock_find_vdso(void); // Takes the loader's lock.
void clock_choose(void);    // As the board says. agent_ticks reads it.
