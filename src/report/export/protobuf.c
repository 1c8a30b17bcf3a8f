#include "report/export/protobuf.h"

#include <zlib.h>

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

struct protobuf_file {
	FILE *out;
	z_stream stream;
};

// With this, zlib cannot run out of memory, which is the only way for it to fail here.
static void *allocate(void *unused, unsigned count, unsigned size)
{
	return xcalloc(count, size);
}

static void release(void *unused, void *memory)
{
	free(memory);
}

struct protobuf_file *protobuf_open(FILE *out)
{
	enum { AS_GZIP = 16, MEMORY_LEVEL = 8 };
	struct protobuf_file *file = xcalloc(1, sizeof(*file));
	*file = (struct protobuf_file){ out, { .zalloc = allocate, .zfree = release } };
	deflateInit2(&file->stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, MAX_WBITS + AS_GZIP,
		     MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
	return file;
}

static void drain(struct protobuf_file *file, int flush)
{
	uint8_t buffer[16384];
	do {
		file->stream.next_out = buffer;
		file->stream.avail_out = sizeof(buffer);
		deflate(&file->stream, flush);
		fwrite(buffer, 1, sizeof(buffer) - file->stream.avail_out, file->out);
	} while (!file->stream.avail_out);
	file->stream.next_out = NULL;
}

void protobuf_write(struct protobuf_file *file, byte_vec *fields)
{
	file->stream.next_in = fields->items;
	file->stream.avail_in = fields->count;
	drain(file, Z_NO_FLUSH);
	fields->count = 0;
}

void protobuf_close(struct protobuf_file *file)
{
	drain(file, Z_FINISH);
	deflateEnd(&file->stream);
	free(file);
}
