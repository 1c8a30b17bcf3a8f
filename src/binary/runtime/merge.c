#include "binary/runtime/merge.h"

typedef VEC(struct stack_frame) frame_vec;

// Takes the native frames from *outer - 1 inwards to `last`.
static void take_natives(const struct stack *stack, size_t *outer, size_t last, frame_vec *out)
{
	while (*outer > last)
		vec_push(out, stack->frames[--*outer]);
}

void merge_frames(struct stack *stack, const script_frames *script, bool keeps_leaf)
{
	AUTO_VEC frame_vec merged = { 0 }; // The outermost first.
	size_t outer = stack->count;
	for (size_t i = script->count; i--;) {
		size_t native = (size_t)script->items[i].native;
		if (native < outer) {
			if (script->items[i].replaces_callers)
				stack->is_whole |= outer == stack->count;
			else
				take_natives(stack, &outer, native + 1, &merged);
			outer = native;
		}
		vec_push(&merged, script->items[i].frame);
	}
	// With none placed, the script's frames stand alone.
	if (outer == stack->count)
		stack->is_whole = true;
	else if (keeps_leaf)
		take_natives(stack, &outer, 0, &merged);
	stack->is_whole &= merged.count <= MOST_STACK_FRAMES;
	stack->count = MIN(merged.count, (size_t)MOST_STACK_FRAMES);
	for (size_t i = 0; i < stack->count; i++)
		stack->frames[i] = merged.items[merged.count - 1 - i];
}

void merge_drop_plumbing(struct stack *stack, const struct mapped_file *runtime)
{
	size_t inner = 0, outer = stack->count, kept = 0;
	while (inner < outer && !stack->frames[inner].name)
		inner++;
	while (inner < outer && !stack->frames[outer - 1].name)
		outer--;
	for (size_t i = 0; i < stack->count; i++)
		if (i < inner || i >= outer || stack->frames[i].file != runtime)
			stack->frames[kept++] = stack->frames[i];
	stack->count = kept;
}
