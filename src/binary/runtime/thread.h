// What is said of a thread, to a runtime's reader and by it.
#pragma once
#include <stdbool.h>
#include <sys/types.h>

#define COLLECTOR_NAME "(garbage collection)" // Of the frame in which a thread does one.
#define UNKNOWN_NAME "(unknown function)"

// An interpreter's frames are not in a sample, and can be read only as they are now.
enum thread_since {
	THREAD_IS_STILL,
	THREAD_RUNS_ON, // At the same work, for about a millisecond.
	THREAD_HAS_MOVED_ON,
};

struct runtime_wait {
	char what[96];	 // Such as "the GIL", or "a garbage collection".
	pid_t holder;	 // As the process knows that thread, or 0.
	const char *how; // Such as "holds the GIL".
	bool is_global;	 // It holds up every thread, whatever that was doing.
};
