#include "binary/runtime/php/calls.h"

#include "base/text.h"

enum { FUNCTION_INTERNAL = 1, FUNCTION_USER = 2, FUNCTION_EVAL = 4 };
enum { FLAG_TRAMPOLINE = 1 << 18, FLAG_CLOSURE = 1 << 22, FLAG_FAKE_CLOSURE = 1 << 23 };
enum { TYPE_MASK = 0xf, TYPE_STRING = 6, TYPE_OBJECT = 8 };
enum { CALL_FROM_NATIVE = 1 << 17, CALL_GENERATOR = 1 << 24 }; // The first is ZEND_CALL_TOP.
enum { GENERATOR_RUNNING = 1 };
enum { OP_FCALL = 60, OP_INCLUDE = 73, OP_ICALL = 129, OP_UCALL = 130, OP_FCALL_BY_NAME = 131 };
enum { OP_YIELD_FROM = 166, OP_CHECK_UNDEF_ARGS = 199 };
enum { OP_FIRST_FRAMELESS = 204, OP_LAST_FRAMELESS = 207 };
// The outer frames of a runaway recursion could not be shown anyway.
enum { MOST_CALLS = 2 * MOST_STACK_FRAMES };

struct call {
	uint64_t address, function, opline, object;
	uint64_t result; // Where a user function will put it, if anywhere; or a generator's object.
	uint32_t info;
};

typedef VEC(struct call) call_vec;

struct walk {
	const struct runtime *runtime;
	struct peeker *memory;
	const struct php_engine *engine;
	const struct php_layout *layout;
	script_frames *out;
};

static struct call read_call(struct peeker *memory, uint64_t at)
{
	return (struct call){ at,
			      peek_u64(memory, at + PHP_CALL_FUNCTION),
			      peek_u64(memory, at + PHP_CALL_OPLINE),
			      peek_u64(memory, at + PHP_CALL_THIS),
			      peek_u64(memory, at + PHP_CALL_RESULT),
			      peek_u32(memory, at + PHP_CALL_INFO) };
}

// One placeholder stands for all the generators that wait in a "yield from". It names the
// outermost, and each names the next. The last is running, and so is in the chain already.
static void add_delegating_generators(struct peeker *memory, uint64_t generator, call_vec *calls)
{
	AUTO_VEC u64_vec waiting = { 0 };
	for (uint64_t next; waiting.count < MOST_CALLS &&
			    (next = peek_u64(memory, generator + PHP_GENERATOR_DELEGATE));
	     generator = next)
		vec_push(&waiting, peek_u64(memory, generator + PHP_GENERATOR_CALL));
	while (waiting.count)
		vec_push(calls, read_call(memory, waiting.items[--waiting.count]));
}

// The chain changes far faster than what it points to, so all of it is read before any name.
static void read_chain(const struct walk *walk, call_vec *calls)
{
	uint64_t at = peek_u64(walk->memory, walk->engine->globals + walk->layout->current_call);
	for (; at && calls->count < MOST_CALLS;
	     at = peek_u64(walk->memory, at + PHP_CALL_PREVIOUS)) {
		struct call call = read_call(walk->memory, at);
		if (call.function)
			vec_push(calls, call);
		else if ((call.info & TYPE_MASK) == TYPE_OBJECT)
			add_delegating_generators(walk->memory, call.object, calls);
	}
}

// NULL if the field is. An anonymous class's name goes on past a NUL, and is cut there.
static const char *read_string(struct peeker *memory, uint64_t field)
{
	uint64_t string = peek_u64(memory, field);
	if (!string)
		return NULL;
	uint64_t length = peek_u64(memory, string + PHP_STRING_LENGTH);
	if ((peek_u8(memory, string + PHP_STRING_TYPE) & TYPE_MASK) != TYPE_STRING || !length ||
	    peek_u8(memory, string + PHP_STRING_TEXT + length))
		memory->has_failed = true;
	return peek_text(memory, string + PHP_STRING_TEXT, length);
}

// NULL if it has none.
static const char *read_name(struct peeker *memory, uint64_t function)
{
	const char *name = read_string(memory, function + PHP_FUNCTION_NAME);
	uint64_t scope = peek_u64(memory, function + PHP_FUNCTION_SCOPE);
	const char *class = name && scope ? read_string(memory, scope + PHP_CLASS_NAME) : NULL;
	return class ? peek_format(memory, "%s::%s", class, name) : name;
}

// Before PHP 8.4, all the closures of a namespace have one name. Their lines tell them apart.
static const char *read_user_name(const struct walk *walk, uint64_t function)
{
	uint32_t flags = peek_u32(walk->memory, function + PHP_FUNCTION_FLAGS);
	if ((flags & FLAG_CLOSURE) && !(flags & FLAG_FAKE_CLOSURE))
		return peek_format(walk->memory, "{closure:%u}",
				   peek_u32(walk->memory, function + walk->layout->first_line));
	return read_name(walk->memory, function) ?: "{main}";
}

static enum code_origin origin_of(const char *path)
{
	return strstr(path, "/vendor/") || text_starts_with(path, "/usr/share/php/")
		       ? ORIGIN_PACKAGE
		       : ORIGIN_APPLICATION;
}

static void add_frame(const struct walk *walk, enum code_origin origin, const char *path,
		      const char *name, uint32_t line)
{
	// What is given to runtime_frame is kept for good.
	if (!walk->memory->has_failed)
		vec_push(walk->out, { runtime_frame(walk->runtime, origin, path, name, (int)line),
				      NO_NATIVE_FRAME });
}

// One that has no name is only the engine's bookkeeping.
static void add_internal_frame(const struct walk *walk, uint64_t function)
{
	const char *name = read_name(walk->memory, function);
	if (name)
		add_frame(walk, ORIGIN_RUNTIME, BUILTIN_PATH, name, 0);
}

static bool has_op(const struct walk *walk, uint64_t function, uint64_t opline)
{
	uint64_t offset = opline - peek_u64(walk->memory, function + walk->layout->ops);
	return offset % PHP_OP_SIZE == 0 &&
	       offset / PHP_OP_SIZE < peek_u32(walk->memory, function + walk->layout->op_count);
}

// The VM saves its place only before an op that may call or throw. Until the first of those, the
// call holds whatever was there before, and the result is 0.
static uint64_t saved_op(const struct walk *walk, const struct call *call)
{
	uint64_t globals = walk->engine->globals, opline = call->opline;
	if (opline == globals + walk->layout->exception_op)
		opline = peek_u64(walk->memory, globals + walk->layout->op_before_exception);
	return has_op(walk, call->function, opline) ? opline : 0;
}

// Since PHP 8.4 the commonest internal functions, such as in_array, are called by one op, with no
// entry in the chain. This gives the function, or 0 for any other op.
static uint64_t frameless_callee(const struct walk *walk, uint64_t op)
{
	uint8_t code = peek_u8(walk->memory, op + PHP_OP_CODE);
	if (!walk->engine->frameless_functions || code < OP_FIRST_FRAMELESS ||
	    code > OP_LAST_FRAMELESS)
		return 0;
	uint64_t functions = peek_u64(walk->memory, walk->engine->frameless_functions);
	uint32_t index = peek_u32(walk->memory, op + PHP_OP_EXTENDED_VALUE);
	return peek_u64(walk->memory, functions + index * sizeof(uint64_t));
}

// The callee is NULL for the innermost call.
static void add_user_frames(const struct walk *walk, const struct call *call,
			    const struct call *callee, struct php_sample sample)
{
	uint64_t op = !callee && has_op(walk, call->function, sample.opline) ? sample.opline
									     : saved_op(walk, call);
	uint64_t frameless = op && (callee || sample.is_in_callee) ? frameless_callee(walk, op) : 0;
	// It does get an entry if an extension observes it.
	if (frameless && !(callee && callee->function == frameless))
		add_internal_frame(walk, frameless);
	const char *path = read_string(walk->memory, call->function + walk->layout->path);
	if (path)
		add_frame(walk, origin_of(path), path, read_user_name(walk, call->function),
			  op ? peek_u32(walk->memory, op + PHP_OP_LINE) : 0);
	else
		walk->memory->has_failed = true;
}

static uint8_t type_of(const struct walk *walk, const struct call *call)
{
	return peek_u8(walk->memory, call->function + PHP_FUNCTION_TYPE);
}

static bool is_user_code(const struct walk *walk, const struct call *call)
{
	return type_of(walk, call) == FUNCTION_USER || type_of(walk, call) == FUNCTION_EVAL;
}

// A fiber's calls begin with one of a function that has no name.
static bool is_fiber_bottom(const struct walk *walk, const struct call *call)
{
	return !call->info && type_of(walk, call) == FUNCTION_INTERNAL &&
	       !peek_u64(walk->memory, call->function + PHP_FUNCTION_NAME);
}

// One that waits in a "yield from" is not marked as running. It stands at that op or just after it,
// which has changed even between patch releases.
static bool is_generator_active(const struct walk *walk, const struct call *call)
{
	if (peek_u8(walk->memory, call->result + walk->layout->generator_flags) & GENERATOR_RUNNING)
		return true;
	uint64_t op = saved_op(walk, call);
	return op && (peek_u8(walk->memory, op + PHP_OP_CODE) == OP_YIELD_FROM ||
		      peek_u8(walk->memory, op - PHP_OP_SIZE + PHP_OP_CODE) == OP_YIELD_FROM);
}

// The next place on the VM's stack, for a call of a user function that got no extra arguments.
static uint64_t end_of(const struct walk *walk, const struct call *call)
{
	uint64_t values = peek_u32(walk->memory, call->function + walk->layout->variable_count);
	values += peek_u32(walk->memory, call->function + walk->layout->temporary_count);
	return call->address + PHP_CALL_SIZE + values * PHP_VALUE_SIZE;
}

static bool is_called_by(const struct walk *walk, const struct call *call,
			 const struct call *caller)
{
	struct peeker *memory = walk->memory;
	if (call->info & CALL_GENERATOR)
		return is_generator_active(walk, call);
	if ((call->info & CALL_FROM_NATIVE) || is_fiber_bottom(walk, call))
		return true;
	uint64_t op = is_user_code(walk, caller) ? saved_op(walk, caller) : 0;
	if (!op)
		return false;
	// Then it may have returned a moment ago, but it was running when the read began.
	if (call->address == end_of(walk, caller))
		return true;
	switch (peek_u8(memory, op + PHP_OP_CODE)) {
	case OP_FCALL:
	case OP_FCALL_BY_NAME:
	case OP_UCALL:
	case OP_INCLUDE:
		return !is_user_code(walk, call) || !call->result ||
		       call->result == caller->address + peek_u32(memory, op + PHP_OP_RESULT);
	case OP_ICALL:
		return !is_user_code(walk, call);
	case OP_CHECK_UNDEF_ARGS:
		return true;
	default:
		return frameless_callee(walk, op) == call->function;
	}
}

// A busy script makes several calls in the time of one read, and the outer calls are read last. One
// of those may by then be another call altogether, and what lies inside it is not its callees.
static void drop_ended_calls(const struct walk *walk, call_vec *calls)
{
	const struct call *innermost = vec_last(calls);
	while (innermost > calls->items && is_called_by(walk, innermost - 1, innermost))
		innermost--;
	vec_keep_if(call, calls, call >= innermost);
}

bool php_calls_read(const struct runtime *runtime, const struct php_engine *engine,
		    struct php_sample sample, script_frames *out, enum php_base *base)
{
	struct peeker *memory = runtime->memory;
	struct walk walk = { runtime, memory, engine, engine->layout, out };
	AUTO_VEC call_vec calls = { 0 };
	read_chain(&walk, &calls);
	if (!calls.count)
		return !memory->has_failed;
	// A call that is still being given its arguments has a chain of its own.
	if (calls.count < MOST_CALLS && !(vec_last(&calls)->info & CALL_FROM_NATIVE))
		return false;
	drop_ended_calls(&walk, &calls);
	VEC_EACH(call, &calls) {
		if (type_of(&walk, call) == FUNCTION_INTERNAL)
			add_internal_frame(&walk, call->function);
		else if (!is_user_code(&walk, call))
			return false;
		else if (!(peek_u32(memory, call->function + PHP_FUNCTION_FLAGS) & FLAG_TRAMPOLINE))
			add_user_frames(&walk, call, call > calls.items ? call - 1 : NULL, sample);
	}
	bool has_name = peek_u64(memory, vec_last(&calls)->function + PHP_FUNCTION_NAME);
	*base = has_name ? PHP_BASE_CALLBACK : PHP_BASE_SCRIPT;
	return !memory->has_failed;
}
