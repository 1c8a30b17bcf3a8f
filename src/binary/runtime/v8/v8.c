// V8's frames lie on the thread's stack, and are linked by frame pointers. Below each link is a
// marker of the frame's type or, in a JavaScript frame, the context and the function.
#include "binary/runtime/v8/functions.h"

#define REGEXP_NAME "(regular expression)"
#define WASM_NAME "(WebAssembly)"
enum { MOST_OWNERS = 1 << 14 };
enum { EXIT_FRAME_FUNCTION = 24 }; // It is among the arguments of a builtin in C++.

struct walk {
	struct v8 *v8;
	struct space *space;
	struct unwind_step *step;
	uint64_t sp, fp;
};

// 0 if the frame does not reach that far, as in a prologue.
static uint64_t read_slot(const struct walk *walk, int32_t offset)
{
	uint64_t address = walk->fp + (uint64_t)offset, word;
	if (!arch_has_register(walk->step->registers, ARCH_REG_FP) || address < walk->sp)
		return 0;
	return stack_memory_read(walk->step->memory, address, &word) ? word : 0;
}

static void push_label(const struct walk *walk, const char *name)
{
	stack_push(walk->step->out,
		   runtime_frame(walk->v8->runtime, ORIGIN_RUNTIME, BUILTIN_PATH, name, 0));
}

// The function on the stack is a closure, which is often young, and so soon moved or freed. The
// bytecode lasts, but does not lead back to its function, so we note the pairs that we see.
static uint64_t owner_of(struct v8 *v8, uint64_t bytecode, uint64_t likely)
{
	const struct v8_heap *heap = &v8->heap;
	if (!v8_is_pointer(bytecode))
		return 0;
	if (v8->owners.count > MOST_OWNERS)
		map_free(&v8->owners);
	if (likely && v8_bytecode_of(heap, likely) == bytecode)
		return *map_at(&v8->owners, bytecode) = likely;
	uint64_t known = map_get(&v8->owners, bytecode);
	if (v8_type(heap, known) != heap->layout.type.shared)
		return 0;
	return v8_bytecode_of(heap, known) == bytecode ? known : 0;
}

static bool push_unoptimized(const struct walk *walk, uint64_t shared, const struct v8_code *code)
{
	const struct v8_layout *layout = &walk->v8->heap.layout;
	uint64_t bytecode = read_slot(walk, layout->frame.bytecode);
	shared = owner_of(walk->v8, bytecode, shared);
	if (!shared || (code->tier == V8_BASELINE && code->bytecode != bytecode))
		return false;
	// The interpreter counts from the array's tagged address, and is one short on entry.
	uint64_t slot = read_slot(walk, layout->frame.bytecode_offset);
	int64_t offset = (int64_t)v8_integer(slot) + V8_OBJECT_TAG - layout->bytecode.start;
	bool has_offset = slot && v8_is_integer(slot);
	return v8_push_unoptimized(walk->v8, shared, code,
				   has_offset ? (int32_t)MAX(offset, 0) : V8_UNKNOWN,
				   walk->step->out);
}

// Whether the frame could be the one that this code built. `shared` is 0 if it is not known.
static bool is_frame_of(const struct walk *walk, uint64_t shared, const struct v8_code *code)
{
	if (code->tier == V8_BASELINE)
		return code->bytecode == read_slot(walk, walk->v8->heap.layout.frame.bytecode);
	return code->tier == V8_OPTIMIZED && (!shared || shared == code->shared);
}

// An interrupted callee may have no frame: many builtins build none, and others have yet to. Then
// the frame is its caller's, whose place is in a return address near the top of the stack.
static struct v8_code find_calling_code(const struct walk *walk, uint64_t shared)
{
	enum { MOST_WORDS = 16 };
	struct v8 *v8 = walk->v8;
	uint64_t end = MIN(walk->sp + (uint64_t)MOST_WORDS * V8_WORD, walk->fp), word;
	for (uint64_t at = walk->sp; at < end && stack_memory_read(walk->step->memory, at, &word);
	     at += V8_WORD) {
		struct place place;
		if (!space_find(walk->space, word, &place) || place.file->image)
			continue;
		struct v8_code code = v8_code_at(&v8->heap, &v8->code_starts, arch_call_site(word));
		if (is_frame_of(walk, shared, &code))
			return code;
	}
	return (struct v8_code){ V8_NO_CODE };
}

static bool push_function(const struct walk *walk, uint64_t function, uint64_t shared,
			  const struct v8_code *code)
{
	struct stack *out = walk->step->out;
	if (code->tier == V8_OPTIMIZED)
		return is_frame_of(walk, shared, code) && v8_push_optimized(walk->v8, code, out);
	if (code->tier != V8_BASELINE && v8_push_builtin(walk->v8, function, out))
		return true;
	return push_unoptimized(walk, shared, code);
}

static void push_javascript_frame(const struct walk *walk, uint64_t function, struct v8_code code)
{
	struct v8 *v8 = walk->v8;
	uint64_t shared = v8_shared_of(&v8->heap, function);
	if (!walk->step->is_return && !is_frame_of(walk, shared, &code)) {
		if (code.tier == V8_OPTIMIZED)
			v8_push_optimized(v8, &code, walk->step->out);
		code = find_calling_code(walk, shared);
	}
	// While a frame is being built, the time is still its caller's.
	if (!push_function(walk, function, shared, &code) &&
	    (walk->step->is_return || read_slot(walk, v8->heap.layout.frame.bytecode)))
		push_label(walk, UNKNOWN_NAME);
}

static bool is_marked(uint64_t marker, int32_t type)
{
	return type && marker == (uint64_t)type << 1;
}

static void push_frame(const struct walk *walk, struct v8_code code)
{
	struct v8 *v8 = walk->v8;
	const struct v8_layout *layout = &v8->heap.layout;
	uint64_t marker = read_slot(walk, layout->frame.marker);
	uint64_t function = read_slot(walk, layout->frame.function);
	if (v8_is_pointer(marker) && v8_is_pointer(function)) {
		push_javascript_frame(walk, v8_follow_move(&v8->heap, function), code);
		return;
	}
	if (code.tier == V8_OPTIMIZED && !walk->step->is_return) // In its prologue, or epilogue.
		v8_push_optimized(v8, &code, walk->step->out);
	if (is_marked(marker, layout->frame.builtin_exit))
		v8_push_builtin(v8, read_slot(walk, EXIT_FRAME_FUNCTION), walk->step->out);
	else if (is_marked(marker, layout->frame.wasm))
		push_label(walk, WASM_NAME);
	// Until regular expressions had a marker, they kept their subject in its place.
	else if (is_marked(marker, layout->frame.regexp) ||
		 (code.tier == V8_OTHER_CODE && v8_is_pointer(marker)))
		push_label(walk, REGEXP_NAME);
}

static enum step_result leave_frame(const struct walk *walk, struct v8_code code)
{
	struct arch_registers *registers = walk->step->registers;
	uint64_t link = read_slot(walk, 0), return_address = read_slot(walk, ARCH_SAVED_FP_BELOW);
	if (walk->fp < walk->sp || !return_address)
		return STEP_DECLINED;
	push_frame(walk, code);
	*registers = arch_registers_of_caller(return_address, walk->fp + ARCH_SAVED_FP_BELOW);
	arch_set_register(registers, ARCH_REG_FP, link);
	return STEP_TAKEN;
}

// The builtins are the part of the file that has no unwind rules.
static enum step_result step_in_module(const struct walk *walk, const struct place *place)
{
	const struct function *function = functions_find(&place->file->functions, place->address);
	if (!function)
		return leave_frame(walk, (struct v8_code){ V8_NO_CODE });
	const uint64_t *entries = walk->v8->heap.layout.internals.collector;
	for (size_t i = 0; i < V8_COLLECTOR_ENTRIES; i++)
		if (function->start == entries[i] && !stack_has_script(walk->step->out))
			push_label(walk, COLLECTOR_NAME);
	return STEP_DECLINED;
}

static bool looks_like_frame(const struct walk *walk)
{
	enum { MOST_FRAME_TYPES = 64 };
	uint64_t marker = read_slot(walk, walk->v8->heap.layout.frame.marker);
	return v8_is_pointer(marker) ||
	       (marker && marker % 2 == 0 && marker / 2 < MOST_FRAME_TYPES);
}

static enum step_result step_frame(struct runtime *runtime, const struct runtime_thread *thread,
				   struct unwind_step *step)
{
	if (step->is_stuck)
		return STEP_DECLINED;
	struct v8 *v8 = runtime->state;
	const uint64_t *values = step->registers->values;
	struct walk walk = { v8, thread->space, step, values[ARCH_REG_SP], values[ARCH_REG_FP] };
	uint64_t pc = step->is_return ? arch_call_site(values[ARCH_REG_PC]) : values[ARCH_REG_PC];
	struct place place;
	bool is_mapped = space_find(thread->space, pc, &place);
	if (is_mapped && place.file->image)
		return place.file == runtime->module ? step_in_module(&walk, &place)
						     : STEP_DECLINED;

	// A page of code may be newer than our map. And not all code without a file is V8's.
	struct v8_code code = v8_code_at(&v8->heap, &v8->code_starts, pc);
	if (code.tier == V8_NO_CODE && !(is_mapped && looks_like_frame(&walk)))
		return STEP_DECLINED;
	if (arch_has_register(step->registers, ARCH_REG_SP))
		return leave_frame(&walk, code);
	if (code.tier == V8_OPTIMIZED)
		v8_push_optimized(v8, &code, step->out);
	return STEP_LOST;
}

static struct error *open_runtime(struct runtime *runtime)
{
	struct v8 *v8 = runtime->state = xcalloc(1, sizeof(*v8));
	v8->runtime = runtime;
	v8->heap.memory = runtime->memory;
	return v8_layout_read(runtime->module->image, &v8->heap.layout);
}

static void close_runtime(struct runtime *runtime)
{
	struct v8 *v8 = runtime->state;
	v8_lines_free(&v8->lines);
	map_free(&v8->code_starts);
	map_free(&v8->owners);
	map_free(&v8->answers);
	vec_free(&v8->frames);
	free(v8);
}

const struct runtime_reader v8_reader = {
	"V8", v8_publishes_layout, open_runtime, close_runtime, .step = step_frame,
};
