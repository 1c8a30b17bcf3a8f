#include "binary/runtime/ruby/objects.h"

enum { WORD = 8, OBJECT_CLASS = 8, OBJECT_LENGTH = 16 };

bool ruby_is(const struct ruby *ruby, uint64_t value, enum ruby_type type)
{
	enum { TYPE_MASK = 0x1f, INTERNAL_TYPE_MASK = 0xf01f, LAST_SPECIAL_CONSTANT = 0x34 };
	if (value % WORD || value <= LAST_SPECIAL_CONSTANT)
		return false;
	uint64_t mask = (type & TYPE_MASK) == TYPE_INTERNAL ? INTERNAL_TYPE_MASK : TYPE_MASK;
	return (peek_u64(ruby->memory, value) & mask) == type;
}

const char *ruby_string(const struct ruby *ruby, uint64_t string)
{
	enum { NOT_EMBEDDED = 1 << 13, LENGTH_SHIFT = 14, LENGTH_MASK = 0x1f, TEXT = 24 };
	struct peeker *memory = ruby->memory;
	memory->has_failed |= !ruby_is(ruby, string, TYPE_STRING);
	uint64_t flags = peek_u64(memory, string),
		 length = peek_u64(memory, string + OBJECT_LENGTH);
	if (memory->has_failed)
		return "";
	if (flags & NOT_EMBEDDED)
		return peek_text(memory, peek_u64(memory, string + TEXT), length);
	if (ruby->layout->has_length_in_flags)
		return peek_text(memory, string + OBJECT_LENGTH,
				 flags >> LENGTH_SHIFT & LENGTH_MASK);
	return peek_text(memory, string + TEXT, length);
}

uint64_t ruby_element(const struct ruby *ruby, uint64_t array, uint64_t index)
{
	enum { EMBEDDED = 1 << 13, LENGTH_SHIFT = 15, LENGTH_MASK = 0x7f, ELEMENTS = 32 };
	struct peeker *memory = ruby->memory;
	uint64_t flags = peek_u64(memory, array), length = flags >> LENGTH_SHIFT & LENGTH_MASK;
	uint64_t elements = array + OBJECT_LENGTH;
	if (!(flags & EMBEDDED)) {
		length = peek_u64(memory, array + OBJECT_LENGTH);
		elements = peek_u64(memory, array + ELEMENTS);
	}
	memory->has_failed |= !ruby_is(ruby, array, TYPE_ARRAY) || index >= length;
	return peek_u64(memory, elements + index * WORD);
}

// The table is in pages, which hold a string and a symbol for each serial number. An operator's ID
// is its serial number; any other has its scope in the low bits.
const char *ruby_id_name(const struct ruby *ruby, uint64_t id)
{
	enum { OPERATOR_IDS = 256, SCOPE_BITS = 4, IDS_PER_PAGE = 512 };
	uint64_t serial = id < OPERATOR_IDS ? id : id >> SCOPE_BITS;
	uint64_t page = ruby_element(ruby, ruby->ids, serial / IDS_PER_PAGE);
	return ruby_string(ruby, ruby_element(ruby, page, serial % IDS_PER_PAGE * 2));
}

// An ID that Ruby makes for its own use has no name, and that is no failure.
static bool is_id_of(const struct ruby *ruby, uint64_t id, const char *name)
{
	bool had_failed = ruby->memory->has_failed;
	bool is_equal = strcmp(ruby_id_name(ruby, id), name) == 0;
	ruby->memory->has_failed = had_failed;
	return is_equal;
}

// Ruby sets these as it makes the class, so they are among the first in the table.
static uint64_t variable_in_table(const struct ruby *ruby, uint64_t class, const char *name)
{
	enum {
		CLASS_EXTENSION = 24,
		EXTENSION_VARIABLES = 8,
		TABLE_BOUND = 40,
		TABLE_ENTRIES = 48
	};
	enum { MOST_ENTRIES = 16 };
	struct peeker *memory = ruby->memory;
	uint64_t extension = peek_u64(memory, class + CLASS_EXTENSION);
	uint64_t table = peek_u64(memory, extension + EXTENSION_VARIABLES);
	uint64_t count = table ? MIN(peek_u64(memory, table + TABLE_BOUND), MOST_ENTRIES) : 0;
	for (uint64_t i = 0; i < count && !memory->has_failed; i++) {
		struct {
			uint64_t hash, id, value;
		} entry;
		peek_bytes(memory, peek_u64(memory, table + TABLE_ENTRIES) + i * sizeof(entry),
			   &entry, sizeof(entry));
		bool is_deleted = entry.hash == UINT64_MAX;
		if (!is_deleted && is_id_of(ruby, entry.id, name))
			return entry.value;
	}
	return 0;
}

// A shape is its parent with one change, such as a variable added.
static uint64_t variable_by_shape(const struct ruby *ruby, uint64_t class, const char *name)
{
	enum { VM_SHAPES = 376, CLASS_SHAPE = 4, CLASS_VARIABLES = 32, SHAPE_ADDS_VARIABLE = 1 };
	struct peeker *memory = ruby->memory;
	struct {
		uint64_t children, id;
		uint32_t variable_count, capacity;
		uint8_t type;
		uint32_t parent;
	} shape = { .variable_count = 1, .parent = peek_u32(memory, class + CLASS_SHAPE) };
	uint64_t shapes = peek_u64(memory, ruby->vm + VM_SHAPES);
	while (shape.variable_count && !memory->has_failed) {
		peek_bytes(memory, shapes + shape.parent * sizeof(shape), &shape, sizeof(shape));
		if (shape.type == SHAPE_ADDS_VARIABLE && is_id_of(ruby, shape.id, name))
			return peek_u64(memory,
					peek_u64(memory, class + CLASS_VARIABLES) +
						(shape.variable_count - 1) * sizeof(uint64_t));
	}
	return 0;
}

static uint64_t class_member(const struct ruby *ruby, uint64_t class, uint64_t field,
			     const char *variable)
{
	if (!ruby_is(ruby, class, TYPE_CLASS) && !ruby_is(ruby, class, TYPE_MODULE))
		return 0;
	if (ruby->layout->class_names == CLASS_NAMES_IN_FIELDS)
		return peek_u64(ruby->memory, class + field);
	return ruby->layout->class_names == CLASS_NAMES_BY_SHAPE
		       ? variable_by_shape(ruby, class, variable)
		       : variable_in_table(ruby, class, variable);
}

const char *ruby_class_prefix(const struct ruby *ruby, uint64_t class)
{
	const struct ruby_layout *layout = ruby->layout;
	if (ruby_is(ruby, class, TYPE_INCLUDED_CLASS))
		class = peek_u64(ruby->memory, class + OBJECT_CLASS);
	bool is_singleton = ruby_is(ruby, class, TYPE_CLASS) &&
			    peek_u64(ruby->memory, class) & layout->singleton_flag;
	if (is_singleton)
		class = class_member(ruby, class, layout->class_attached, "__attached__");
	uint64_t path = class_member(ruby, class, layout->class_path, "__classpath__");
	const char *name = ruby_is(ruby, path, TYPE_STRING) ? ruby_string(ruby, path) : "";
	// One within an anonymous module is called "#<Module:0x...>::Name".
	if (!*name || *name == '#')
		return "";
	return peek_format(ruby->memory, "%s%c", name, is_singleton ? '.' : '#');
}
