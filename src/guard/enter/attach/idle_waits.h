// Threads that were in an idle wait when the jumps went in. No wrapper will see that wait end, so
// the request that ends it would go unguarded. Their system calls return by way of the agent.
#pragma once
#include "guard/enter/attach/jumps.h"
#include "guard/enter/attach/threads.h"

void idle_waits_adopt(struct threads *threads, const struct jumps *jumps,
		      const struct rules *rules);
