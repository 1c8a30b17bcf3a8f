// Finds one thread's loop: the call site that turns it, the waits in which it is idle, and the
// markers at which its units start. docs/learning.md tells the rules in prose.
#pragma once
#include "guard/learn/loop/loop.h"
#include "guard/learn/loop/stats.h"

// For the stream that was measured last. A thread that served one request and ended has a loop of
// one turn. If it has none, the result holds only candidates and a rejection. It is the caller's.
struct loop thread_loop_find(const struct thread_stats *stats, const struct stream *stream);
