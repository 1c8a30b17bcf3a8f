// The name, file and line of a frame, as Ruby 3.4's backtraces give them.
#pragma once
#include "binary/runtime/ruby/vm.h"

// `method` is a method entry, which is 0 for code outside any method. If the arguments do not
// belong together, that counts as a failed read.
struct stack_frame ruby_name_iseq(struct ruby *ruby, uint64_t iseq, uint64_t pc, uint64_t method);
struct stack_frame ruby_name_c_method(struct ruby *ruby, uint64_t method);
uint64_t ruby_c_function(const struct ruby *ruby, uint64_t method);
