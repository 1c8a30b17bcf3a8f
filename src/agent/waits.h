// What a call is about to wait for.
#pragma once
#include "agent/agent.h"

void waits_prepare(void);
void waits_place_module(uint32_t module, uintptr_t bias);

// False where the arguments say that it will return at once, as a timeout of zero does.
bool waits_may_block(const struct call *call);
// False for the uses of syscall(2) that are not waits.
bool waits_is_wait(const struct call *call);
// Whether it would wait for input on this descriptor. An epoll set cannot be seen, so never that.
bool waits_for_fd(const struct call *call, int fd);
// The rule that makes this a wait for the next request, or NULL if it belongs to the unit.
const struct idle_wait *waits_find_idle(const struct call *call);
