// A frame that the agent remembers may lie on a coroutine's stack that has since been unmapped.
#pragma once
#include "agent/agent.h"

// Makes a system call, unless the address is near the top of the thread's own stack.
__attribute__((cold)) bool stacks_is_readable(const uint64_t *address);
