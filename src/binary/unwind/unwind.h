// From a capture to a stack, without frame pointers.
#pragma once
#include "binary/unwind/capture.h"
#include "binary/unwind/space.h"

enum { MOST_STACK_FRAMES = 512 };

struct stack_frame {
	struct mapped_file *file;
	uint64_t function, address; // As in struct frame.
};

struct stack {
	size_t count;
	bool is_whole; // It reaches the start of the thread.
	// The leaf first. The agent's own are left out.
	struct stack_frame frames[MOST_STACK_FRAMES];
};

// False, and *out is left alone, for an address that is not executable.
bool unwind_frame_at(struct space *space, uint64_t address, struct stack_frame *out);
// For a thread that is still within the frames that lie beyond the capture, which may be read.
void unwind(struct space *space, const struct capture *capture, struct stack *out);
// For a thread that has moved on, or ended. The copy starts at sp.
void unwind_copy(struct space *space, const struct arch_registers *registers, const uint8_t *copy,
		 size_t size, struct stack *out);
// For a stack that someone else has walked: the leaf's address, and then return addresses. It
// ends at the first that is not executable.
void unwind_chain(struct space *space, const uint64_t *chain, size_t length, struct stack *out);
