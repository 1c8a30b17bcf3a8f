// The values on V8's heap. A value is a word: a small integer in the upper half, or the address of
// an object, plus 1. Objects move, so none is believed until its type has been checked.
#pragma once
#include "binary/runtime/peek.h"
#include "binary/runtime/v8/layout.h"

enum { V8_WORD = 8, V8_OBJECT_TAG = 1, V8_NO_TYPE = -1 };

struct v8_heap {
	struct peeker *memory;
	struct v8_layout layout;
};

static inline bool v8_is_integer(uint64_t value)
{
	return !(uint32_t)value;
}

static inline int32_t v8_integer(uint64_t value)
{
	return (int32_t)(value >> 32);
}

static inline uint64_t v8_address(uint64_t object, int32_t offset)
{
	return object - V8_OBJECT_TAG + (uint64_t)offset;
}

bool v8_is_pointer(uint64_t value);
uint64_t v8_field(const struct v8_heap *heap, uint64_t object, int32_t offset);
int32_t v8_type(const struct v8_heap *heap, uint64_t value);
// Where the object is now, if a collection has moved it and left its new address behind.
uint64_t v8_follow_move(const struct v8_heap *heap, uint64_t object);
bool v8_is_function(const struct v8_heap *heap, uint64_t value);

uint32_t v8_array_length(const struct v8_heap *heap, uint64_t array);
uint64_t v8_array_item(const struct v8_heap *heap, uint64_t array, uint32_t index); // Or 0.

// A ByteArray of numbers, each in groups of 7 bits, the lowest first.
struct v8_numbers {
	struct peeker *memory;
	uint64_t at, end;
};

struct v8_numbers v8_numbers_in(const struct v8_heap *heap, uint64_t array);
bool v8_has_more(const struct v8_numbers *numbers);
uint64_t v8_next_number(struct v8_numbers *numbers);

struct v8_chars {
	uint64_t address;
	uint32_t count, width;
};

// False unless the value is a string whose characters lie together.
bool v8_string_chars(const struct v8_heap *heap, uint64_t string, struct v8_chars *out);
// Empty if the value is no string. It lasts as long as the peeker's texts.
const char *v8_string_text(const struct v8_heap *heap, uint64_t string);

// Work that can be left for a later stack must not use up the reads that this one needs.
bool v8_can_spare_reads(const struct v8_heap *heap);
