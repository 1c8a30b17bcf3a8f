// Puts a script's frames among the native ones.
#pragma once
#include "binary/runtime/reader.h"

// The native frames beneath the innermost of the script's are kept only if `keeps_leaf`.
void merge_frames(struct stack *stack, const script_frames *script, bool keeps_leaf);
// Drops the runtime's own frames from between those of the script, where they only pass calls on.
void merge_drop_plumbing(struct stack *stack, const struct mapped_file *runtime);
