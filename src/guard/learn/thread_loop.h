// Finds one thread's loop in its rhythm: the call site that turns it, the waits in which it is
// idle, and the markers at which its units start. docs/learning.md tells the rules in prose.
#pragma once
#include "guard/learn/loop.h"
#include "guard/learn/rhythm.h"

// For the stream that was measured last. A thread that served one request and ended has a loop of
// one turn. False if it has none; otherwise *out is the caller's to free.
bool thread_loop_find(const struct rhythm *rhythm, const struct stream *stream, struct loop *out);
