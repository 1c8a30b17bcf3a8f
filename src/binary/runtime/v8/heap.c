#include "binary/runtime/v8/heap.h"

// The bits of a string's type.
enum {
	SEQUENTIAL = 0,
	CONS = 1,
	EXTERNAL = 2,
	SLICED = 3,
	THIN = 5,
	SHAPE_MASK = 7,
	ONE_BYTE = 8,
	UNCACHED = 16,
};

bool v8_is_pointer(uint64_t value)
{
	enum { LOWEST_BITS = 16, ADDRESS_BITS = 47 };
	return value % V8_WORD == V8_OBJECT_TAG && value >> LOWEST_BITS && !(value >> ADDRESS_BITS);
}

uint64_t v8_field(const struct v8_heap *heap, uint64_t object, int32_t offset)
{
	return peek_u64(heap->memory, v8_address(object, offset));
}

static uint64_t map_of(const struct v8_heap *heap, uint64_t value)
{
	uint64_t map = v8_is_pointer(value) ? v8_field(heap, value, 0) : 0;
	return v8_is_pointer(map) ? map : 0;
}

int32_t v8_type(const struct v8_heap *heap, uint64_t value)
{
	const struct v8_layout *layout = &heap->layout;
	uint64_t map = map_of(heap, value), meta_map = map_of(heap, map);
	if (!meta_map ||
	    peek_u16(heap->memory, v8_address(meta_map, layout->map.type)) != layout->type.map)
		return V8_NO_TYPE;
	return peek_u16(heap->memory, v8_address(map, layout->map.type));
}

uint64_t v8_follow_move(const struct v8_heap *heap, uint64_t object)
{
	uint64_t moved = v8_is_pointer(object) ? v8_field(heap, object, 0) + V8_OBJECT_TAG : 0;
	return v8_is_pointer(moved) ? moved : object;
}

bool v8_is_function(const struct v8_heap *heap, uint64_t value)
{
	// The constructors of classes, promises and the kinds of array have the types that follow.
	enum { FUNCTION_TYPES = 17 };
	int32_t type = v8_type(heap, value), first = heap->layout.type.function;
	return type >= first && type - first < FUNCTION_TYPES;
}

uint32_t v8_array_length(const struct v8_heap *heap, uint64_t array)
{
	uint64_t length =
		v8_is_pointer(array) ? v8_field(heap, array, heap->layout.array.length) : 0;
	return v8_is_integer(length) ? MAX(v8_integer(length), 0) : 0;
}

uint64_t v8_array_item(const struct v8_heap *heap, uint64_t array, uint32_t index)
{
	if (index >= v8_array_length(heap, array))
		return 0;
	return v8_field(heap, array + (uint64_t)index * V8_WORD, heap->layout.array.items);
}

struct v8_numbers v8_numbers_in(const struct v8_heap *heap, uint64_t array)
{
	uint64_t start = v8_address(array, heap->layout.array.items);
	return (struct v8_numbers){ heap->memory, start, start + v8_array_length(heap, array) };
}

bool v8_has_more(const struct v8_numbers *numbers)
{
	return numbers->at < numbers->end && !numbers->memory->has_failed;
}

uint64_t v8_next_number(struct v8_numbers *numbers)
{
	enum { GROUP_BITS = 7, MORE = 1 << GROUP_BITS };
	uint64_t number = 0, byte = MORE;
	for (unsigned shift = 0; shift < 64 && byte & MORE; shift += GROUP_BITS) {
		byte = peek_u8(numbers->memory, numbers->at++);
		number |= byte % MORE << shift;
	}
	return number;
}

static int32_t string_type(const struct v8_heap *heap, uint64_t value)
{
	int32_t type = v8_type(heap, value);
	return type < heap->layout.type.first_nonstring ? type : V8_NO_TYPE;
}

static uint32_t string_length(const struct v8_heap *heap, uint64_t string)
{
	return peek_u32(heap->memory, v8_address(string, heap->layout.string.length));
}

bool v8_string_chars(const struct v8_heap *heap, uint64_t string, struct v8_chars *out)
{
	enum { MOST_LINKS = 4 };
	const struct v8_layout *layout = &heap->layout;
	uint64_t whole = string, skipped = 0, start = 0;
	int32_t type = V8_NO_TYPE;
	for (int i = 0; i < MOST_LINKS && !start; i++) {
		type = string_type(heap, string);
		if (type == V8_NO_TYPE)
			return false;
		switch (type & SHAPE_MASK) {
		case SEQUENTIAL:
			start = v8_address(string, layout->string.chars);
			break;
		case EXTERNAL:
			if (type & UNCACHED)
				return false;
			start = v8_field(heap, string + V8_WORD, layout->string.resource);
			break;
		case SLICED:
			skipped += v8_integer(v8_field(heap, string, layout->string.offset));
			string = v8_field(heap, string, layout->string.parent);
			break;
		case THIN:
			string = v8_field(heap, string, layout->string.actual);
			break;
		case CONS:
			if (string_length(heap, v8_field(heap, string, layout->string.second)))
				return false;
			string = v8_field(heap, string, layout->string.first);
			break;
		default:
			return false;
		}
	}
	uint32_t width = type & ONE_BYTE ? 1 : 2;
	*out = (struct v8_chars){ start + skipped * width, string_length(heap, whole), width };
	return start != 0;
}

// NOLINTNEXTLINE(misc-no-recursion): each call takes one of the pieces that are allowed.
static const char *join_pieces(const struct v8_heap *heap, uint64_t string, int *pieces_left)
{
	struct v8_chars chars;
	if (v8_string_chars(heap, string, &chars))
		return peek_wide_text(heap->memory, chars.address, chars.count, chars.width);
	int32_t type = string_type(heap, string);
	if (type == V8_NO_TYPE || (type & SHAPE_MASK) != CONS || --*pieces_left < 0) {
		heap->memory->has_failed = true;
		return "";
	}
	const char *first =
		join_pieces(heap, v8_field(heap, string, heap->layout.string.first), pieces_left);
	const char *second =
		join_pieces(heap, v8_field(heap, string, heap->layout.string.second), pieces_left);
	return peek_format(heap->memory, "%s%.*s", first, PEEK_LONGEST_TEXT, second);
}

const char *v8_string_text(const struct v8_heap *heap, uint64_t string)
{
	enum { MOST_PIECES = 64 };
	if (string_type(heap, string) == V8_NO_TYPE)
		return "";
	return join_pieces(heap, string, &(int){ MOST_PIECES });
}

bool v8_can_spare_reads(const struct v8_heap *heap)
{
	enum { SPARE_FETCHES = 2048 };
	return heap->memory->fetches < SPARE_FETCHES;
}
