// What a blocked Java thread waits for: a monitor, a lock, a safepoint or a garbage collection.
#pragma once
#include "binary/runtime/reader.h"

bool hotspot_find_wait(struct runtime *runtime, const struct runtime_thread *thread, uint64_t futex,
		       const struct stack *stack, struct runtime_wait *out);
