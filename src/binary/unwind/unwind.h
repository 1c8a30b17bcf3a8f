// From a capture to a stack, without frame pointers.
#pragma once
#include "binary/unwind/cfi.h"
#include "binary/unwind/space.h"

enum { MOST_STACK_FRAMES = 512 };

struct stack_frame {
	struct mapped_file *file;
	uint64_t function, address; // As in struct frame. A script's address is its line, or 0.
	uint64_t sp;		    // Where it is known.
	const char *name;	    // Only a script's frame has one. It lasts as long as the file.
};

// What a script's frame has in place of its function's address. It fits a JSON number.
static inline uint64_t script_function_key(const char *name)
{
	return hash_mix_text(0, name) >> 16;
}

struct stack {
	size_t count;
	bool is_whole; // It reaches the start of the thread.
	// The leaf first. The agent's own are left out.
	struct stack_frame frames[MOST_STACK_FRAMES];
};

// One frame, as it is offered to someone who knows code that has no unwind rules.
struct unwind_step {
	struct arch_registers *registers; // The frame's. Whoever steps makes them its caller's.
	bool is_return;			  // Its pc follows a call. If not, it was interrupted.
	bool is_stuck; // It is offered again, since the native rules could not pass it.
	struct stack_memory *memory;
	struct stack *out;
};

enum step_result {
	STEP_DECLINED,
	STEP_TAKEN, // Its frames, if it has any to show, have been pushed.
	STEP_LOST,  // The stack ends here, cut short.
};

struct stepper {
	enum step_result (*step)(void *context, struct unwind_step *step);
	void *context;
};

// It does nothing if the stack is full.
static inline void stack_push(struct stack *stack, struct stack_frame frame)
{
	if (stack->count < MOST_STACK_FRAMES)
		stack->frames[stack->count++] = frame;
}

bool stack_has_script(const struct stack *stack);

// The stepper may be NULL.
void unwind_from(struct space *space, const struct arch_registers *registers,
		 struct stack_memory memory, const struct stepper *stepper, struct stack *out);
// False, and *out is left alone, for an address that is not executable.
bool unwind_frame_at(struct space *space, uint64_t address, struct stack_frame *out);
// For a thread that has moved on, or ended. The copy starts at sp.
void unwind_copy(struct space *space, const struct arch_registers *registers, const uint8_t *copy,
		 size_t size, struct stack *out);
// For a stack that someone else has walked: the leaf's address, and then return addresses. It
// ends at the first that is not executable.
void unwind_chain(struct space *space, const uint64_t *chain, size_t length,
		  const struct stepper *stepper, struct stack *out);
