#include "binary/runtime/v8/builtins.h"

#include <ctype.h>

enum { OBJECT_PROPERTIES = 8, CELL_NAME = 8, CELL_VALUE = 24, CONTEXT_GLOBAL_INDEX = 2 };
enum { MOST_SLOTS = 1024, PROPERTY_COUNT_MASK = 1023 };

static bool has_word(const struct v8_heap *heap, uint64_t address, size_t count, uint64_t word)
{
	for (size_t i = 0; i < MIN(count, (size_t)MOST_SLOTS); i++)
		if (peek_u64(heap->memory, address + i * V8_WORD) == word)
			return true;
	return false;
}

// A property's value lies in the object itself, or in its array or dictionary. Which property it is
// does not matter here.
static bool has_property_value(const struct v8_heap *heap, uint64_t object, uint64_t value)
{
	const struct v8_layout *layout = &heap->layout;
	// Objects that scripts can see come last among the types, with the global one near the
	// first.
	if (v8_type(heap, object) < layout->type.global)
		return false;
	uint64_t map = v8_field(heap, object, 0);
	uint64_t properties = v8_field(heap, object, OBJECT_PROPERTIES);
	uint32_t count = v8_array_length(heap, properties);
	if (v8_type(heap, properties) == layout->type.property_array)
		count &= PROPERTY_COUNT_MASK;
	return has_word(heap, v8_address(object, 0),
			peek_u8(heap->memory, v8_address(map, layout->map.size)), value) ||
	       has_word(heap, v8_address(properties, layout->array.items), count, value);
}

static uint64_t prototype_of(const struct v8_heap *heap, uint64_t constructor)
{
	const struct v8_layout *layout = &heap->layout;
	if (!v8_is_function(heap, constructor))
		return 0;
	uint64_t map = v8_field(heap, constructor, 0);
	if (peek_u8(heap->memory, v8_address(map, layout->map.size)) * V8_WORD <=
	    layout->function.prototype)
		return 0;
	uint64_t value = v8_field(heap, constructor, layout->function.prototype);
	return v8_type(heap, value) == layout->type.map
		       ? v8_field(heap, value, layout->map.prototype)
		       : value;
}

const char *v8_builtin_owner(const struct v8_heap *heap, uint64_t function)
{
	const struct v8_layout *layout = &heap->layout;
	uint64_t context = v8_field(heap, function, layout->function.context);
	uint64_t global = v8_array_item(heap, context, CONTEXT_GLOBAL_INDEX);
	if (v8_type(heap, global) != layout->type.global)
		return "";
	uint64_t cells = v8_field(heap, global, OBJECT_PROPERTIES);
	uint32_t count = MIN(v8_array_length(heap, cells), (uint32_t)MOST_SLOTS);
	for (uint32_t i = 0; i < count; i++) {
		uint64_t cell = v8_array_item(heap, cells, i);
		if (v8_type(heap, cell) != layout->type.property_cell)
			continue;
		uint64_t owner = v8_field(heap, cell, CELL_VALUE);
		if (owner == function)
			return "";
		if (!has_property_value(heap, owner, function) &&
		    !has_property_value(heap, prototype_of(heap, owner), function))
			continue;
		// A script's own variable may hold it too.
		const char *name = v8_string_text(heap, v8_field(heap, cell, CELL_NAME));
		if (isupper((unsigned char)*name))
			return name;
	}
	return "";
}
