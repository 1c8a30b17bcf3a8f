// Stacks that have the frames of an interpreted or JIT-compiled language among the native ones.
#pragma once
#include "binary/runtime/thread.h"
#include "binary/unwind/unwind.h"

// The runtimes of all the processes that have been sampled. They are for one thread.
struct runtimes;
struct runtimes *runtimes_new(struct file_cache *files); // Borrows the cache.
void runtimes_free(struct runtimes *all);		 // Accepts NULL.

struct runtime_sample {
	pid_t pid, tid; // The first is 0 if the process is not here to be read.
	int64_t time_ns;
	enum thread_since since;
	struct arch_registers registers;
	struct stack_memory memory;
	const uint64_t *chain; // As for unwind_chain, if no register is known.
	size_t chain_length;
};

// False if the stack has only native frames, though it should have had an interpreter's.
bool runtimes_unwind(struct runtimes *all, struct space *space, const struct runtime_sample *sample,
		     struct stack *out);
// For a thread that is still within the frames that lie beyond the capture.
bool runtimes_unwind_capture(struct runtimes *all, struct space *space, pid_t pid,
			     const struct capture *capture, enum thread_since since,
			     struct stack *out);
// When a runtime was last read, or 0. Its samples are best unwound as soon as they are taken.
int64_t runtimes_last_read_ns(const struct runtimes *all);

// For a thread that is blocked on a futex, and whose stack was just unwound.
bool runtimes_find_wait(struct runtimes *all, struct space *space, pid_t pid, pid_t tid,
			uint64_t futex, const struct stack *stack, struct runtime_wait *out);
// For tests: `garble` may change whatever is read of a runtime.
void runtimes_garble(struct runtimes *all, void (*garble)(uint8_t *bytes, size_t size));
