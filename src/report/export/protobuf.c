#include "report/export/protobuf.h"

enum { WIRE_NUMBER = 0, WIRE_SIZED = 2, WIRE_BITS = 3 };

void protobuf_put_varint(byte_vec *packed, uint64_t value)
{
	for (; value > 0x7f; value >>= 7)
		vec_push(packed, (uint8_t)(value | 0x80));
	vec_push(packed, (uint8_t)value);
}

void protobuf_put_number(byte_vec *message, unsigned field, uint64_t value)
{
	protobuf_put_varint(message, field << WIRE_BITS | WIRE_NUMBER);
	protobuf_put_varint(message, value);
}

static void put_sized(byte_vec *message, unsigned field, const void *bytes, size_t size)
{
	protobuf_put_varint(message, field << WIRE_BITS | WIRE_SIZED);
	protobuf_put_varint(message, size);
	if (size)
		memcpy(vec_extend(message, size), bytes, size);
}

void protobuf_put_text(byte_vec *message, unsigned field, const char *text)
{
	put_sized(message, field, text, strlen(text));
}

void protobuf_put_nested(byte_vec *message, unsigned field, byte_vec *nested)
{
	put_sized(message, field, nested->items, nested->count);
	nested->count = 0;
}
