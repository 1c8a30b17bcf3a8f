// What the patched entries of libc's calls jump to. Each runs the original as an ordinary call,
// and has unwind rules of its own, so cancellation and exceptions pass through.
#pragma once
#include "agent/agent.h"

extern libc_function *const wrappers[CALL_COUNT] __attribute__((visibility("hidden")));
