// HotSpot can walk a stack only from where it stops threads itself. A sample lands anywhere, so the
// innermost frame may be half built. Its caller is then sought in the likely places, and believed
// only if sound frames follow.
#include "binary/runtime/hotspot/step.h"

#include "binary/runtime/hotspot/code.h"
#include "binary/runtime/hotspot/threads.h"

// In bytes below the frame pointer, as HotSpot's frame class has them.
enum {
	INTERPRETER_SENDER_SP = 1 * WORD,
	INTERPRETER_LAST_SP = 2 * WORD, // It is 0 unless the method is calling another.
	INTERPRETER_METHOD = 3 * WORD,
	INTERPRETER_POOL_CACHE = 6 * WORD,
	INTERPRETER_BCP = 8 * WORD,
	INTERPRETER_FIXED_SIZE = 9 * WORD,
	ENTRY_CALL_WRAPPER = 6 * WORD,
};

enum { FRAMES_CHECKED = 4, SEARCH_BYTES = 4096 };

struct walk {
	struct hotspot *vm;
	const struct runtime_thread *thread;
	struct unwind_step *step;
};

struct position {
	uint64_t pc, sp, fp; // An fp that is not known is 0.
};

static uint64_t stack_word(const struct walk *walk, uint64_t address)
{
	uint64_t word;
	return stack_memory_read(walk->step->memory, address, &word) ? word : 0;
}

// The kernel's copy ends early at a page that the thread has not touched.
static bool is_past_copy(const struct walk *walk, uint64_t address)
{
	return !stack_memory_read(walk->step->memory, address, &(uint64_t){ 0 });
}

static uint64_t register_value(const struct walk *walk, unsigned number)
{
	const struct arch_registers *registers = walk->step->registers;
	return arch_has_register(registers, number) ? registers->values[number] : 0;
}

// The caller of a frame that has its return address at `slot`, and the saved fp below that.
static struct position caller_at(const struct walk *walk, uint64_t slot)
{
	return (struct position){ stack_word(walk, slot), slot + WORD,
				  stack_word(walk, slot - ARCH_SAVED_FP_BELOW) };
}

static uint64_t slot_by_size(const struct position *at, const struct blob *blob)
{
	return at->sp + blob->frame_size - WORD;
}

static uint64_t slot_by_fp(const struct position *at)
{
	return at->fp + ARCH_SAVED_FP_BELOW;
}

// An interpreted method extends its caller's frame with its locals, and notes where that ended.
static struct position interpreted_caller(const struct walk *walk, const struct position *at)
{
	struct position caller = caller_at(walk, slot_by_fp(at));
	caller.sp = stack_word(walk, at->fp - INTERPRETER_SENDER_SP);
	return caller;
}

static bool read_interpreted(const struct walk *walk, const struct position *at,
			     struct java_method *out)
{
	enum { LARGEST_FRAME = 1 << 20 };
	struct hotspot *vm = walk->vm;
	if (at->fp - INTERPRETER_FIXED_SIZE - at->sp > LARGEST_FRAME)
		return false;
	*out = hotspot_read_method(vm, stack_word(walk, at->fp - INTERPRETER_METHOD));
	uint64_t cache = peek_u64(vm->memory, out->pool + vm->layout.pool.cache);
	bool is_read = !vm->memory->has_failed;
	vm->memory->has_failed = false;
	return is_read && cache && cache == stack_word(walk, at->fp - INTERPRETER_POOL_CACHE);
}

// The call stub's frame points to a JavaCallWrapper, in the native frame that called it.
static bool is_entry_frame(const struct walk *walk, const struct position *at)
{
	return at->pc == walk->vm->call_stub_return && at->fp - at->sp < SEARCH_BYTES &&
	       stack_word(walk, at->fp - ENTRY_CALL_WRAPPER) - at->fp < SEARCH_BYTES;
}

static bool follows_call(const struct walk *walk, uint64_t pc)
{
	uint8_t before[ARCH_LONGEST_CALL];
	return peek_bytes(walk->vm->memory, pc - sizeof(before), before, sizeof(before)) &&
	       arch_call_before(before, &(int32_t){ 0 }) != ARCH_NO_CALL;
}

static uint64_t original_pc(const struct walk *walk, const struct position *at,
			    const struct blob *nmethod)
{
	uint64_t distance;
	return hotspot_is_deoptimized(walk->vm, nmethod, at->pc, &distance)
		       ? stack_word(walk, at->sp + distance)
		       : at->pc;
}

// The compilers describe every call of a Java method, but not every call of a stub.
static bool is_call_site(const struct walk *walk, const struct position *at,
			 const struct blob *blob, bool calls_java)
{
	if (blob->kind != BLOB_COMPILED)
		return follows_call(walk, at->pc);
	uint64_t pc = original_pc(walk, at, blob);
	return hotspot_is_described(walk->vm, blob, pc) || (!calls_java && follows_call(walk, pc));
}

// Whether a call could return here, and the frames that follow agree.
static bool is_sound(const struct walk *walk, struct position at)
{
	struct hotspot *vm = walk->vm;
	bool calls_java = false;
	for (int i = 0; i < FRAMES_CHECKED && !(i && is_past_copy(walk, at.sp)); i++) {
		vm->memory->has_failed = false;
		if (at.pc == vm->call_stub_return)
			return is_entry_frame(walk, &at);
		struct blob blob = hotspot_find_blob(vm, at.pc);
		if (blob.kind == BLOB_UPCALL || blob.kind == BLOB_CONTINUATION)
			return true;
		if (blob.kind == BLOB_INTERPRETER &&
		    read_interpreted(walk, &at, &(struct java_method){ 0 }))
			at = interpreted_caller(walk, &at);
		else if (blob.frame_size && is_call_site(walk, &at, &blob, calls_java))
			at = caller_at(walk, slot_by_size(&at, &blob));
		else
			return false;
		calls_java = blob.kind != BLOB_STUB;
	}
	return true;
}

// The frame may not have saved its caller's fp yet, or may have restored it.
static bool try_slot(const struct walk *walk, const struct position *at, uint64_t slot,
		     struct position *caller)
{
	*caller = caller_at(walk, slot);
	if (!hotspot_is_generated(walk->vm, caller->pc))
		return false;
	if (slot != at->sp && is_sound(walk, *caller))
		return true;
	caller->fp = at->fp;
	return is_sound(walk, *caller);
}

static bool search_caller(const struct walk *walk, const struct position *at, uint64_t end,
			  struct position *caller)
{
	for (uint64_t slot = at->sp; slot < MIN(end, at->sp + SEARCH_BYTES); slot += WORD)
		if (try_slot(walk, at, slot, caller))
			return true;
	return false;
}

static enum step_result move_to(const struct walk *walk, struct position to)
{
	if (to.sp < register_value(walk, ARCH_REG_SP) || !to.pc)
		return STEP_LOST;
	*walk->step->registers = arch_registers_of_caller(to.pc, to.sp - WORD);
	arch_set_register(walk->step->registers, ARCH_REG_FP, to.fp);
	return STEP_TAKEN;
}

// A thread notes its last Java frame when it leaves for native code or the VM. That is no guide to
// a sample of a thread that has run since.
static bool read_anchor(const struct walk *walk, uint64_t sp, struct position *out)
{
	struct hotspot *vm = walk->vm;
	uint64_t java_thread =
		walk->thread->since == THREAD_IS_STILL ? hotspot_java_thread(vm, walk->thread) : 0;
	if (!java_thread)
		return false;
	uint64_t anchor = java_thread + vm->layout.thread.anchor;
	*out = (struct position){ peek_u64(vm->memory, anchor + vm->layout.anchor.pc),
				  peek_u64(vm->memory, anchor + vm->layout.anchor.sp),
				  peek_u64(vm->memory, anchor + vm->layout.anchor.fp) };
	if (out->sp < sp)
		return false;
	out->pc = out->pc ?: stack_word(walk, out->sp - WORD);
	return hotspot_is_generated(vm, out->pc);
}

// Between two methods, fp is still the caller's, and a compiled caller has inherited it from
// further out. The caller's sp arrives in the register that is about to hold the bcp.
static bool find_caller_between_methods(const struct walk *walk, const struct position *at,
					bool has_frame, struct position *caller)
{
	uint64_t sender_sp = register_value(walk, ARCH_REG_HOTSPOT_BCP);
	if (at->fp - at->sp < INTERPRETER_FIXED_SIZE) {
		*caller = interpreted_caller(walk, at);
		caller->sp = at->fp == at->sp ? sender_sp : caller->sp;
		if (is_sound(walk, *caller))
			return true;
	}
	if (has_frame && !stack_word(walk, at->fp - INTERPRETER_LAST_SP))
		return false;
	*caller = (struct position){ stack_word(walk, at->sp), sender_sp, at->fp };
	return (sender_sp - at->sp < SEARCH_BYTES && is_sound(walk, *caller)) ||
	       search_caller(walk, at, has_frame ? at->fp : UINT64_MAX, caller);
}

static enum step_result step_interpreted(const struct walk *walk, struct position at)
{
	bool is_interrupted = !walk->step->is_return;
	struct position other;
	struct java_method method;
	if (!at.fp && read_anchor(walk, at.sp, &other))
		at.fp = other.fp;
	bool has_frame = read_interpreted(walk, &at, &method);
	if (is_interrupted && find_caller_between_methods(walk, &at, has_frame, &other))
		return move_to(walk, other);
	if (!has_frame)
		return STEP_LOST;
	uint64_t bci = register_value(walk, ARCH_REG_HOTSPOT_BCP) - method.code;
	if (!is_interrupted || bci >= method.code_size)
		bci = stack_word(walk, at.fp - INTERPRETER_BCP) - method.code;
	walk->vm->memory->has_failed = false;
	if (!hotspot_push_interpreted(walk->vm, &method, MIN(bci, NO_BCI), walk->step->out))
		return STEP_LOST;
	return move_to(walk, interpreted_caller(walk, &at));
}

// Where the return address is, if the thread was interrupted in a prologue or an epilogue; or 0.
// Only the return address leaves sp unaligned.
static uint64_t slot_of_partial_frame(const struct walk *walk, const struct position *at)
{
	struct peeker *memory = walk->vm->memory;
	if (at->sp % ARCH_STACK_ALIGNMENT)
		return at->sp;
	bool has_only_fp = peek_u8(memory, at->pc - 1) == ARCH_PUSH_FP ||
			   peek_u8(memory, at->pc) == ARCH_POP_FP;
	return has_only_fp ? at->sp + ARCH_SAVED_FP_BELOW : 0;
}

// A method calls another with sp where its frame's size says. For a stub, it may push more.
static bool has_called_java(const struct stack *inner)
{
	return inner->count && inner->frames[inner->count - 1].name;
}

static enum step_result step_compiled(const struct walk *walk, struct position at,
				      const struct blob *blob)
{
	struct hotspot *vm = walk->vm;
	bool is_return = walk->step->is_return;
	uint64_t address = is_return ? arch_call_site(original_pc(walk, &at, blob)) : at.pc;
	uint64_t partial = is_return ? 0 : slot_of_partial_frame(walk, &at);
	struct position caller = caller_at(walk, slot_by_size(&at, blob));
	bool is_found = true;
	if (partial && try_slot(walk, &at, partial, &caller))
		address = 0;
	else if (!is_return || !has_called_java(walk->step->out))
		is_found = try_slot(walk, &at, slot_by_size(&at, blob), &caller) ||
			   search_caller(walk, &at, UINT64_MAX, &caller);
	vm->memory->has_failed = false;
	if (!hotspot_push_compiled(vm, blob, address, walk->step->out) || !is_found)
		return STEP_LOST;
	return move_to(walk, caller);
}

// Native code calls some stubs too, such as JNI's quick getters.
static bool try_native_caller(const struct walk *walk, const struct position *at,
			      struct position *caller)
{
	struct place place;
	*caller = (struct position){ stack_word(walk, at->sp), at->sp + WORD, at->fp };
	return space_find(walk->thread->space, caller->pc, &place) && place.file->image &&
	       follows_call(walk, caller->pc);
}

static bool try_own_fp(const struct walk *walk, const struct position *at, struct position *caller)
{
	// The barrier at an nmethod's entry pushes one word before it saves fp.
	enum { SEARCHED = 2 * WORD };
	struct position left = { at->pc, slot_by_fp(at), stack_word(walk, at->fp) };
	return (at->fp - at->sp < SEARCH_BYTES &&
		search_caller(walk, &left, left.sp + SEARCHED, caller)) ||
	       (at->fp == at->sp && try_native_caller(walk, &left, caller));
}

// A stub may have no frame, one of a fixed size, or one that its fp marks. An adapter that calls
// the VM keeps its old sp in the register of the bcp.
static enum step_result step_stub(const struct walk *walk, struct position at,
				  const struct blob *blob)
{
	bool may_be_frameless = !walk->step->is_return && at.sp % ARCH_STACK_ALIGNMENT;
	bool has_interpreter_fp = read_interpreted(walk, &at, &(struct java_method){ 0 });
	uint64_t kept_sp = register_value(walk, ARCH_REG_HOTSPOT_BCP);
	struct position caller;
	if ((may_be_frameless && try_slot(walk, &at, at.sp, &caller)) ||
	    (blob->frame_size && try_slot(walk, &at, slot_by_size(&at, blob), &caller)) ||
	    (!has_interpreter_fp && try_own_fp(walk, &at, &caller)) ||
	    (kept_sp - at.sp < SEARCH_BYTES && try_slot(walk, &at, kept_sp, &caller)) ||
	    (may_be_frameless && try_native_caller(walk, &at, &caller)) ||
	    search_caller(walk, &at, has_interpreter_fp ? at.fp : UINT64_MAX, &caller))
		return move_to(walk, caller);
	// The return address may be in a register, while an adapter moves it.
	return has_interpreter_fp ? step_interpreted(walk, at) : STEP_LOST;
}

static enum step_result step_generated(const struct walk *walk, struct position at)
{
	struct blob blob = hotspot_find_blob(walk->vm, at.pc);
	if (!at.sp) {
		if (blob_is_nmethod(&blob))
			hotspot_push_compiled(walk->vm, &blob,
					      walk->step->is_return ? arch_call_site(at.pc) : at.pc,
					      walk->step->out);
		return STEP_LOST;
	}
	if (at.pc == walk->vm->call_stub_return || blob.kind == BLOB_UPCALL)
		return move_to(walk, caller_at(walk, slot_by_fp(&at)));
	if (walk->step->is_return && is_past_copy(walk, at.sp + blob.frame_size))
		return STEP_LOST;
	if (blob.kind == BLOB_INTERPRETER)
		return step_interpreted(walk, at);
	if (blob_is_nmethod(&blob))
		return step_compiled(walk, at, &blob);
	return blob.kind == BLOB_STUB ? step_stub(walk, at, &blob) : STEP_LOST;
}

enum step_result hotspot_step(struct runtime *runtime, const struct runtime_thread *thread,
			      struct unwind_step *step)
{
	struct walk walk = { runtime->state, thread, step };
	struct position at = { register_value(&walk, ARCH_REG_PC),
			       register_value(&walk, ARCH_REG_SP),
			       register_value(&walk, ARCH_REG_FP) };
	if (step->is_stuck)
		return read_anchor(&walk, at.sp, &at) ? move_to(&walk, at) : STEP_DECLINED;
	if (!hotspot_is_generated(walk.vm, at.pc))
		return STEP_DECLINED;
	// A stack is never left empty: if its leaf cannot be named, it is shown as generated code.
	enum step_result result = step_generated(&walk, at);
	if (result == STEP_LOST && at.sp && !step->out->count &&
	    unwind_frame_at(thread->space, at.pc, step->out->frames))
		step->out->count++;
	return result;
}
