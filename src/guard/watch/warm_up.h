// A JVM, or Node, loads and links code as requests first need it. That is slow, and passes.
#pragma once
#include "guard/inspect/inspection.h"

// A zeroed one is ready. It counts the overruns that were put down to it, for each process.
struct warm_up {
	struct map counts;
};

// A process that goes on loading code has a real problem, so only its first few are excused.
bool warm_up_explains(const struct warm_up *warm_up, const struct inspection *inspection,
		      int64_t elapsed_ns, int64_t threshold_ns);
void warm_up_count(struct warm_up *warm_up, pid_t pid);
