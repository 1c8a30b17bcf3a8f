#include "binary/runtime/cpython/objects.h"

#include <fnmatch.h>

enum {
	STRING_STATE = 32,
	STRING_IS_COMPACT = 1 << 5,
	STRING_IS_ASCII = 1 << 6,
	WIDE_STRING_FIELDS = 16, // Beyond an ASCII string's. 3.11 has a word more.
	BYTES_DATA = 32,
	INSTRUCTION_SIZE = 2,
	FUNCTION_DEFINITION = 16,
	FUNCTION_SELF = 24,
	FUNCTION_MODULE = 32,
	DESCRIPTOR_TYPE = 16,
	DESCRIPTOR_DEFINITION = 40,
	DEFINITION_CODE = 8,
	REFERENCE_TAGS = 3,
};

static uint64_t type_of(struct peeker *memory, uint64_t object)
{
	return peek_u64(memory, object + OBJECT_TYPE);
}

static const char *read_string(const struct runtime *runtime, uint64_t string)
{
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	uint8_t state = peek_u8(memory, string + STRING_STATE);
	uint64_t length = peek_u64(memory, string + OBJECT_SIZE);
	size_t width = state >> 2 & 7;
	if (type_of(memory, string) != python->string_type || !(state & STRING_IS_COMPACT) ||
	    (width != 1 && width != 2 && width != 4)) {
		memory->has_failed = true;
		return "";
	}
	uint64_t data = string + python->ascii_size;
	if (state & STRING_IS_ASCII)
		return peek_text(memory, data, length);
	return peek_wide_text(memory, data + WIDE_STRING_FIELDS + (python->minor == 11 ? 8 : 0),
			      length, width);
}

// Six bits at a time, the lowest first, and the sign in the lowest of all.
static uint32_t read_line_change(struct peeker *memory, uint64_t at)
{
	enum { MORE = 0x40, BITS = 6 };
	uint32_t value = 0;
	uint8_t byte = MORE;
	for (unsigned shift = 0; byte & MORE && shift < 30; shift += BITS) {
		byte = peek_u8(memory, at++);
		value |= (uint32_t)(byte % MORE) << shift;
	}
	return value & 1 ? -(value >> 1) : value >> 1;
}

// By the table that CPython's InternalDocs/code_objects.md describes. Only an entry's first byte
// has its top bit set. It gives the entry's form, and how many instructions it covers.
static int find_line(const struct runtime *runtime, uint64_t code, uint64_t index)
{
	enum { STARTS = 0x80, ONE_LINE = 10, NO_COLUMNS = 13, NO_LOCATION = 15 };
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	uint64_t table = peek_u64(memory, code + python->code_lines), covered = 0;
	uint64_t size = peek_u64(memory, table + OBJECT_SIZE);
	uint32_t line = peek_u32(memory, code + python->code_first_line);
	for (uint64_t i = 0; i < size && covered <= index && !memory->has_failed; i++) {
		uint8_t byte = peek_u8(memory, table + BYTES_DATA + i), form = byte >> 3 & 0xf;
		if (!(byte & STARTS))
			continue;
		covered += (byte & 7) + 1;
		if (form >= NO_COLUMNS && form != NO_LOCATION)
			line += read_line_change(memory, table + BYTES_DATA + i + 1);
		else if (form >= ONE_LINE && form != NO_LOCATION)
			line += form - ONE_LINE;
	}
	return (int)line;
}

// Code that was generated, or frozen into the interpreter, has a path such as <string>.
static enum code_origin origin_of(const char *path)
{
	if (strstr(path, "/site-packages/") || strstr(path, "/dist-packages/"))
		return ORIGIN_PACKAGE;
	return path[0] == '<' || fnmatch("*/lib*/python3.[0-9]*/*", path, 0) == 0
		       ? ORIGIN_RUNTIME
		       : ORIGIN_APPLICATION;
}

bool cpython_describe(const struct runtime *runtime, uint64_t code, uint64_t instruction,
		      struct stack_frame *out)
{
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	uint64_t file = peek_u64(memory, code + python->code_file);
	uint64_t name = peek_u64(memory, code + python->code_name);
	// Before 3.13 it is the last instruction begun, so in a new frame it lies before the first.
	uint64_t begun = (instruction + INSTRUCTION_SIZE - code - python->code_instructions) /
			 INSTRUCTION_SIZE;
	memory->has_failed |= type_of(memory, code) != python->code_type ||
			      begun > peek_u64(memory, code + OBJECT_SIZE);
	if (memory->has_failed || file == name) // As in the frame that checks __init__'s result.
		return false;
	const char *path = read_string(runtime, file), *function = read_string(runtime, name);
	int line = find_line(runtime, code, begun ? begun - 1 : 0);
	if (!memory->has_failed)
		*out = runtime_frame(runtime, origin_of(path), path, function, line);
	return !memory->has_failed;
}

// Its PyMethodDef, or 0 if it is not written in C.
static uint64_t definition_of(const struct runtime *runtime, uint64_t object)
{
	const struct cpython *python = runtime->state;
	uint64_t type = type_of(runtime->memory, object);
	if (type == python->descriptor_type)
		return peek_u64(runtime->memory, object + DESCRIPTOR_DEFINITION);
	return type == python->function_type || type == python->method_type
		       ? peek_u64(runtime->memory, object + FUNCTION_DEFINITION)
		       : 0;
}

// Its class's name, or its module's.
static const char *owner_of(const struct runtime *runtime, uint64_t callable)
{
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	uint64_t type = peek_u64(memory, callable + DESCRIPTOR_TYPE);
	if (type_of(memory, callable) != python->descriptor_type) {
		uint64_t module = peek_u64(memory, callable + FUNCTION_MODULE);
		if (module)
			return read_string(runtime, module);
		uint64_t self = peek_u64(memory, callable + FUNCTION_SELF);
		type = type_of(memory, self);
		if (type == python->type_type) // It is a class method.
			type = self;
	}
	return peek_c_string(memory, peek_u64(memory, type + TYPE_NAME));
}

static bool is_running(struct space *space, uint64_t function, const struct stack_frame *frames,
		       size_t count)
{
	struct place place;
	if (!space_find(space, function, &place))
		return false;
	for (size_t i = 0; i < count; i++)
		if (frames[i].file == place.file && frames[i].function == place.address)
			return true;
	return false;
}

// The callable stays on the frame's value stack, but only a register knows where. So we look at the
// bottom few values, some of them stale, for one whose code is running.
bool cpython_find_callee(const struct runtime *runtime, struct space *space, uint64_t frame,
			 uint64_t code, const struct stack_frame *beneath, size_t count,
			 struct stack_frame *out)
{
	enum { VALUES_SEARCHED = 10 };
	const struct cpython *python = runtime->state;
	struct peeker *memory = runtime->memory;
	uint64_t locals =
		peek_u64(memory, peek_u64(memory, code + python->code_local_names) + OBJECT_SIZE);
	for (uint64_t i = locals; count && i - locals < VALUES_SEARCHED; i++) {
		memory->has_failed = false;
		uint64_t value = peek_u64(memory, frame + python->frame_locals + 8 * i) &
				 ~(uint64_t)REFERENCE_TAGS;
		uint64_t definition = definition_of(runtime, value);
		if (!definition ||
		    !is_running(space, peek_u64(memory, definition + DEFINITION_CODE), beneath,
				count))
			continue;
		const char *owner = owner_of(runtime, value),
			   *name = peek_c_string(memory, peek_u64(memory, definition));
		if (memory->has_failed)
			continue;
		*out = runtime_frame(runtime, ORIGIN_RUNTIME, BUILTIN_PATH,
				     strcmp(owner, "builtins") == 0
					     ? name
					     : peek_format(memory, "%s.%s", owner, name),
				     0);
		return true;
	}
	return false;
}
