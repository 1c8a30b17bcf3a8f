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
// The first few of the descriptors that it names. Returns how many.
size_t waits_list_fds(const struct call *call, int *fds, size_t room);
// The first of the rules' idle waits that this is, or NULL.
const struct idle_rule *waits_find_idle(const struct call *call);

// Remembers the pipe that the call made. False if it made none.
bool waits_note_pipe(const struct call *call, long result);
// A bit for each of the thread's latest pipes that the call may wait for. The latest is lowest.
unsigned waits_for_pipes(const struct call *call, unsigned latest_count);
