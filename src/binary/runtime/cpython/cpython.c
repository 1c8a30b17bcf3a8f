// CPython's frames are a chain that hangs from each thread's state. Each call of the evaluator
// leaves a record on the native stack, its anchor, which shows where its frames belong.
#include "binary/runtime/cpython/objects.h"

enum {
	MOST_THREADS = 4096,
	MOST_FRAMES = 4 * MOST_STACK_FRAMES,
	OWNED_BY_EVALUATOR = 3,
	// Only in 3.11, where an anchor is a _PyCFrame.
	RUNTIME_GIL = 360,
	FRAME_IS_ENTRY = 68,
	ANCHOR_FRAME = 8,
	ANCHOR_PREVIOUS = 16,
};

struct python_frame {
	uint64_t address, code, instruction;
	uint64_t anchor; // Only for the outermost frame of one call of the evaluator.
};

typedef VEC(struct python_frame) python_frames;

static bool recognises(const struct image *image)
{
	return image_export(image, "_PyEval_EvalFrameDefault");
}

// Before any name is looked up, so that the thread has little time to change the chain.
static void read_chain(const struct runtime *runtime, uint64_t state, python_frames *out)
{
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	uint64_t frame = peek_u64(memory, state + python->thread_frame), anchor = frame;
	if (python->minor < 13)
		frame = peek_u64(memory, anchor + (python->minor == 11 ? ANCHOR_FRAME : 0));
	out->count = 0;
	for (size_t i = 0; frame && i < MOST_FRAMES;
	     i++, frame = peek_u64(memory, frame + python->frame_previous)) {
		if (peek_u8(memory, frame + python->frame_owner) >= OWNED_BY_EVALUATOR) {
			if (out->count && !vec_last(out)->anchor)
				vec_last(out)->anchor = frame;
			continue;
		}
		vec_push(out, { frame, peek_u64(memory, frame + python->frame_code) & ~UINT64_C(1),
				peek_u64(memory, frame + python->frame_instruction) });
		if (python->minor == 11 && peek_u8(memory, frame + FRAME_IS_ENTRY)) {
			vec_last(out)->anchor = anchor;
			anchor = peek_u64(memory, anchor + ANCHOR_PREVIOUS);
		}
	}
}

// Of every interpreter.
static u64_vec list_thread_states(const struct runtime *runtime)
{
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	u64_vec states = { 0 };
	uint64_t interpreter = peek_u64(memory, python->runtime + python->interpreters);
	for (size_t i = 0; interpreter && i < MOST_THREADS; i++) {
		for (uint64_t state = peek_u64(memory, interpreter + python->interpreter_threads);
		     state && states.count < MOST_THREADS;
		     state = peek_u64(memory, state + python->thread_next))
			vec_push(&states, state);
		interpreter = peek_u64(memory, interpreter + python->interpreter_next);
	}
	return states;
}

static pid_t thread_of(const struct runtime *runtime, uint64_t state)
{
	const struct cpython *python = runtime->state;
	return (pid_t)peek_u32(runtime->memory, state + python->thread_id);
}

static bool is_anchored_in(const python_frames *chain, const struct stack *native)
{
	VEC_EACH(frame, chain)
		if (frame->anchor && runtime_native_at(native, frame->anchor) != NO_NATIVE_FRAME)
			return true;
	return false;
}

// The state in which the thread runs Python, and its chain; or 0. A host that forks without telling
// Python leaves its worker's first thread with the parent's ID, so that one is known by its stack.
static uint64_t find_state(const struct runtime *runtime, const struct runtime_thread *thread,
			   const struct stack *native, python_frames *chain)
{
	AUTO_VEC u64_vec states = list_thread_states(runtime);
	for (int by_stack = 0; by_stack <= (thread->tid == runtime->pid); by_stack++) {
		VEC_EACH(state, &states) {
			if (!by_stack && thread_of(runtime, *state) != thread->own_tid)
				continue;
			read_chain(runtime, *state, chain);
			if (by_stack ? is_anchored_in(chain, native) : chain->count > 0)
				return *state;
		}
	}
	return 0;
}

// The compiler moves the evaluator's cold parts into functions of their own, with the same frame.
static int find_evaluator(const struct runtime *runtime, const struct stack *native,
			  uint64_t anchor)
{
	struct cpython *python = runtime->state;
	int index = anchor ? runtime_native_at(native, anchor) : NO_NATIVE_FRAME;
	if (index == NO_NATIVE_FRAME)
		return index;
	uint64_t depth = native->frames[index + 1].sp - anchor;
	if (!runtime_is_frame_of(runtime, &native->frames[index], python->evaluator))
		return depth == python->anchor_depth ? index : NO_NATIVE_FRAME;
	python->anchor_depth = depth;
	return index;
}

static uint64_t gil_of(const struct runtime *runtime, uint64_t interpreter)
{
	const struct cpython *python = runtime->state;
	return python->minor == 11
		       ? python->runtime + RUNTIME_GIL
		       : peek_u64(runtime->memory, interpreter + python->interpreter_gil);
}

// Its state, or 0.
static uint64_t find_gil_holder(const struct runtime *runtime, uint64_t gil)
{
	return peek_u32(runtime->memory, gil + GIL_LOCKED) == 1
		       ? peek_u64(runtime->memory, gil + GIL_HOLDER)
		       : 0;
}

static bool is_collecting(const struct runtime *runtime, uint64_t state)
{
	const struct cpython *python = runtime->state;
	uint64_t interpreter = peek_u64(runtime->memory, state + python->thread_interpreter);
	return peek_u32(runtime->memory,
			interpreter + python->interpreter_gc + python->gc_collecting) &&
	       find_gil_holder(runtime, gil_of(runtime, interpreter)) == state;
}

// What lies beneath the innermost frame. It is no loss if this cannot be read.
static void add_builtins(const struct runtime *runtime, const struct runtime_thread *thread,
			 uint64_t state, const python_frames *chain, const struct stack *native,
			 script_frames *out)
{
	const struct python_frame *innermost = chain->items, *entry = innermost;
	while (!entry->anchor && entry < vec_last(chain))
		entry++;
	if (is_collecting(runtime, state))
		vec_push(out,
			 { runtime_frame(runtime, ORIGIN_RUNTIME, BUILTIN_PATH, COLLECTOR_NAME, 0),
			   NO_NATIVE_FRAME });
	int evaluator = find_evaluator(runtime, native, entry->anchor);
	struct stack_frame callee;
	if (evaluator > 0 &&
	    cpython_find_callee(runtime, thread->space, innermost->address, innermost->code,
				native->frames, evaluator, &callee))
		vec_push(out, { callee, NO_NATIVE_FRAME });
	runtime->memory->has_failed = false;
}

static bool read_frames(struct runtime *runtime, const struct runtime_thread *thread,
			const struct stack *native, script_frames *out)
{
	AUTO_VEC python_frames chain = { 0 };
	uint64_t state = find_state(runtime, thread, native, &chain);
	if (!state || runtime->memory->has_failed)
		return !runtime->memory->has_failed;
	add_builtins(runtime, thread, state, &chain, native, out);
	VEC_EACH(frame, &chain) {
		struct stack_frame described;
		if (cpython_describe(runtime, frame->code, frame->instruction, &described))
			vec_push(out,
				 { described, find_evaluator(runtime, native, frame->anchor) });
	}
	return !runtime->memory->has_failed;
}

static bool find_wait(struct runtime *runtime, const struct runtime_thread *thread, uint64_t futex,
		      const struct stack *stack, struct runtime_wait *out)
{
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	uint64_t interpreter = peek_u64(memory, python->runtime + python->interpreters);
	for (size_t i = 0; interpreter && i < MOST_THREADS; i++) {
		uint64_t gil = gil_of(runtime, interpreter);
		interpreter = peek_u64(memory, interpreter + python->interpreter_next);
		if (futex - gil >= GIL_SIZE)
			continue;
		uint64_t holder = find_gil_holder(runtime, gil);
		*out = (struct runtime_wait){ "the GIL", thread_of(runtime, holder),
					      "holds the GIL", true };
		if (!holder || out->holder == thread->own_tid)
			out->holder = 0;
		return true;
	}
	return false;
}

const struct runtime_reader cpython_reader = {
	"CPython", recognises, cpython_open, .read_frames = read_frames, .find_wait = find_wait,
};
