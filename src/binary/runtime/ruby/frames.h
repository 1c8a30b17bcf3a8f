// A thread's Ruby frames, and the native ones beneath them. Native frames further out are not kept:
// they differ with inline caches and with what is compiled, and so would split one Ruby stack into
// many. The C methods among them have frames in Ruby's stack anyway.
#pragma once
#include "binary/runtime/ruby/vm.h"

enum step_result ruby_step(struct runtime *runtime, const struct runtime_thread *thread,
			   struct unwind_step *step);
bool ruby_read_frames(struct runtime *runtime, const struct runtime_thread *thread,
		      const struct stack *native, script_frames *out);
// False while the execution context has only the blank frame that it starts with.
bool ruby_has_frames(const struct ruby *ruby, uint64_t context);
