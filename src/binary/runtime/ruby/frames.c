#include "binary/runtime/ruby/frames.h"

#include "binary/runtime/ruby/names.h"
#include "binary/runtime/ruby/objects.h"
#include "binary/runtime/ruby/threads.h"

// One block of memory holds the values, growing up, and the control frames, growing down.
struct vm_stack {
	uint64_t start, word_count, innermost;
};

struct control_frame {
	uint64_t pc, top, iseq, self, environment;
};

// These lie above a frame's local variables. An environment's address is that of its flags.
struct environment {
	uint64_t method, outer, flags;
};

enum { ENVIRONMENT_IS_LOCAL = 0x2, FRAME_IS_C = 0x80 };
enum { MAGIC_MASK = 0x7fff0001, MAGIC_C_METHOD = 0x55550001, MAGIC_DUMMY = 0x79990001 };

static bool runs_ruby(const struct ruby *ruby, const struct stack_frame *frame)
{
	return !frame->file->image || runtime_is_frame_of(ruby->runtime, frame, ruby->interpreter);
}

// It spares the unwinder the frames that would be dropped, and a search through YJIT's.
enum step_result ruby_step(struct runtime *runtime, const struct runtime_thread *thread,
			   struct unwind_step *step)
{
	uint64_t pc = step->registers->values[ARCH_REG_PC];
	struct stack_frame frame;
	if (thread->since == THREAD_HAS_MOVED_ON || step->is_stuck ||
	    !unwind_frame_at(thread->space, step->is_return ? arch_call_site(pc) : pc, &frame) ||
	    !runs_ruby(runtime->state, &frame))
		return STEP_DECLINED;
	frame.sp = step->registers->values[ARCH_REG_SP];
	stack_push(step->out, frame);
	return STEP_LOST;
}

static struct environment read_environment(const struct ruby *ruby, uint64_t address)
{
	struct environment environment;
	peek_bytes(ruby->memory, address - offsetof(struct environment, flags), &environment,
		   sizeof(environment));
	return environment;
}

// The entry of the method in whose text the code lies, or 0. A block's is that of its outermost
// environment. Once $~ or $_ is set, the entry moves into the object that holds them.
static uint64_t method_of(const struct ruby *ruby, struct environment environment)
{
	enum { POINTER_TAG = 0x3, SPECIAL_VARIABLES_METHOD = 8, MOST_NESTED_BLOCKS = 256 };
	for (int i = 0; !(environment.flags & ENVIRONMENT_IS_LOCAL); i++) {
		if (i == MOST_NESTED_BLOCKS || !(environment.outer & ~(uint64_t)POINTER_TAG))
			return 0;
		environment = read_environment(ruby, environment.outer & ~(uint64_t)POINTER_TAG);
	}
	uint64_t method = environment.method;
	if (ruby_is(ruby, method, TYPE_SPECIAL_VARIABLES))
		method = peek_u64(ruby->memory, method + SPECIAL_VARIABLES_METHOD);
	return ruby_is(ruby, method, TYPE_METHOD_ENTRY) ? method : 0;
}

// A block that is written in C, and a dummy, have nothing to show. *c_method is set only if this is
// the first frame shown.
static void add_frame(struct ruby *ruby, uint64_t address, script_frames *out, uint64_t *c_method)
{
	struct control_frame control;
	peek_bytes(ruby->memory, address, &control, sizeof(control));
	struct environment environment = read_environment(ruby, control.environment);
	uint64_t magic = environment.flags & MAGIC_MASK;
	struct script_frame frame = { .native = NO_NATIVE_FRAME };
	if (magic == MAGIC_C_METHOD) {
		uint64_t method = method_of(ruby, environment);
		ruby->memory->has_failed |= control.iseq != 0;
		frame.frame = ruby_name_c_method(ruby, method);
		*c_method = out->count ? *c_method : method;
	} else if (magic != MAGIC_DUMMY && !(environment.flags & FRAME_IS_C)) {
		frame.frame = ruby_name_iseq(ruby, control.iseq, control.pc,
					     method_of(ruby, environment));
	}
	if (frame.frame.name)
		vec_push(out, frame);
}

static uint64_t count_frames(const struct ruby *ruby, const struct vm_stack *stack)
{
	uint64_t size = stack->word_count * sizeof(uint64_t);
	uint64_t used = stack->start + size - stack->innermost;
	ruby->memory->has_failed |= used > size || used % ruby->layout->frame_size;
	return used / ruby->layout->frame_size;
}

bool ruby_has_frames(const struct ruby *ruby, uint64_t context)
{
	struct vm_stack stack;
	peek_bytes(ruby->memory, context, &stack, sizeof(stack));
	return stack.innermost && (count_frames(ruby, &stack) > 1 ||
				   peek_u64(ruby->memory, stack.innermost + FRAME_ISEQ));
}

// The native frame at which the Ruby frames end. A C method has one of its own, unless it ended in
// a tail call. A stack that is cut short may have met code that YJIT has only just mapped.
static int find_boundary(const struct ruby *ruby, const struct stack *native, uint64_t c_function)
{
	for (size_t i = 0; i < native->count; i++)
		if (runs_ruby(ruby, &native->frames[i]) ||
		    runtime_is_frame_of(ruby->runtime, &native->frames[i], c_function))
			return (int)i;
	return native->is_whole ? NO_NATIVE_FRAME : (int)native->count - 1;
}

bool ruby_read_frames(struct runtime *runtime, const struct runtime_thread *thread,
		      const struct stack *native, script_frames *out)
{
	struct ruby *ruby = runtime->state;
	struct peeker *memory = ruby->memory;
	uint64_t found = ruby_find_thread(ruby, thread->own_tid), c_method = 0;
	if (!found)
		return !memory->has_failed;
	if (ruby_is_collecting(ruby, found))
		vec_push(out,
			 { runtime_frame(runtime, ORIGIN_RUNTIME, BUILTIN_PATH, COLLECTOR_NAME, 0),
			   NO_NATIVE_FRAME });
	struct vm_stack stack;
	peek_bytes(memory, peek_u64(memory, found + ruby->layout->thread_context), &stack,
		   sizeof(stack));
	uint64_t count = count_frames(ruby, &stack);
	for (uint64_t i = 0; i < count && out->count <= MOST_STACK_FRAMES && !memory->has_failed;
	     i++)
		add_frame(ruby, stack.innermost + i * ruby->layout->frame_size, out, &c_method);
	if (out->count) {
		vec_last(out)->native =
			find_boundary(ruby, native, c_method ? ruby_c_function(ruby, c_method) : 0);
		vec_last(out)->replaces_callers = true;
	}
	return !memory->has_failed;
}
