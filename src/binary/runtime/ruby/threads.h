// Ruby's threads, and the locks that they wait for.
#pragma once
#include "binary/runtime/ruby/vm.h"

pid_t ruby_tid(const struct ruby *ruby, uint64_t thread); // 0 if it has no native thread just now.
uint64_t ruby_find_thread(struct ruby *ruby, pid_t own_tid); // 0 if it is not one of Ruby's.
bool ruby_is_collecting(const struct ruby *ruby, uint64_t thread);
bool ruby_find_wait(struct runtime *runtime, const struct runtime_thread *thread, uint64_t futex,
		    const struct stack *stack, struct runtime_wait *out);
