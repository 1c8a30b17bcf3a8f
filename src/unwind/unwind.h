// From a capture to a stack, without frame pointers.
#pragma once
#include "unwind/capture.h"
#include "unwind/space.h"

enum { MOST_STACK_FRAMES = 512 };

struct stack_frame {
	struct mapped_file *file;
	uint64_t function, address; // As in struct frame.
};

struct stack {
	size_t count;
	bool is_whole; // It reaches the start of the thread.
	struct stack_frame
		frames[MOST_STACK_FRAMES]; // The leaf first. The agent's own are left out.
};

void unwind(struct space *space, const struct capture *capture, struct stack *out);
