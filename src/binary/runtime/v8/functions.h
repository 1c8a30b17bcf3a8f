// Names the functions that a frame runs, and remembers the answers.
#pragma once
#include "binary/runtime/reader.h"
#include "binary/runtime/v8/code.h"
#include "binary/runtime/v8/lines.h"

// The reader's state.
struct v8 {
	const struct runtime *runtime;
	struct v8_heap heap;
	struct v8_lines lines;
	struct map code_starts;
	struct map owners;		// From a bytecode array to its SharedFunctionInfo.
	struct map answers;		// To a place in `frames`, plus 1.
	VEC(struct stack_frame) frames; // Each answer ends with a zeroed one.
};

// Each of these pushes nothing, and returns false, if what it reads makes no sense.
bool v8_push_optimized(struct v8 *v8, const struct v8_code *code, struct stack *out);
// The code is baseline code, or else the offset is the interpreter's place in the bytecode.
bool v8_push_unoptimized(struct v8 *v8, uint64_t shared, const struct v8_code *code, int32_t offset,
			 struct stack *out);
// For a function that has no script. Those that have no name either are V8's plumbing, and left
// out.
bool v8_push_builtin(struct v8 *v8, uint64_t function, struct stack *out);

uint64_t v8_shared_of(const struct v8_heap *heap, uint64_t function); // Or 0.
