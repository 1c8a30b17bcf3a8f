// Names and lines, from CPython's objects. Whatever is not as expected fails the peeker.
#pragma once
#include "binary/runtime/cpython/layout.h"

// False for a frame that only the interpreter uses.
bool cpython_describe(const struct runtime *runtime, uint64_t code, uint64_t instruction,
		      struct stack_frame *out);
// The function written in C that the frame is calling, if it runs in one of these native frames.
bool cpython_find_callee(const struct runtime *runtime, struct space *space, uint64_t frame,
			 uint64_t code, const struct stack_frame *beneath, size_t count,
			 struct stack_frame *out);
