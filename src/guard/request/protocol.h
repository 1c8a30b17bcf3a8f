// A reader for each wire protocol. The bytes are hostile, may stop anywhere, and may hold several
// requests. A reader gives every level's form of each, and must never guess: what it takes for a
// verb or a shape is stored by default.
#pragma once
#include "base/vec.h"

#include <string.h>

// What is left to read.
struct wire {
	const uint8_t *at;
	size_t size;
	size_t missing; // How many more bytes came after those that were kept.
	bool ran_out;	// More was taken than ever came.
};

struct message {
	char *verb;
	char *shape, *text;   // Each is NULL where it has no more to say than the one before.
	size_t family_length; // So much of the shape is common to its near kin, if more than the
			      // verb.
	uint64_t options_hash; // Of the names in a query string, which can make a long poll of it.
	bool waits_by_design;
};

typedef VEC(struct message) message_vec;

// Takes one request off the wire, and adds it unless it does no work, as a ping does. False if that
// is not this protocol's. Once the rest cannot be followed, it leaves the wire empty.
typedef bool protocol_reader(struct wire *wire, message_vec *out);

protocol_reader fastcgi_read, http_read, memcached_read, mysql_read, postgres_read, resp_read;

#define LOGIN "(login)"

// The next `size` bytes, or as many of them as were kept.
static inline struct wire wire_take(struct wire *wire, size_t size)
{
	size_t kept = MIN(size, wire->size);
	struct wire part = { wire->at, kept, size - kept };
	*wire = (struct wire){ wire->at + kept, wire->size - kept,
			       wire->missing - MIN(part.missing, wire->missing),
			       wire->ran_out || part.missing > wire->missing };
	return part;
}

// Up to the byte, which is dropped. If it never comes, the part has some missing.
static inline struct wire wire_take_until(struct wire *wire, int byte)
{
	const uint8_t *end = memchr(wire->at, byte, wire->size);
	if (!end)
		return wire_take(wire, wire->size + wire->missing + 1);
	struct wire part = wire_take(wire, end - wire->at);
	wire_take(wire, 1);
	return part;
}

static inline struct wire wire_take_line(struct wire *wire)
{
	struct wire line = wire_take_until(wire, '\n');
	line.size -= line.size && line.at[line.size - 1] == '\r';
	return line;
}

// Big-endian. Bytes that are missing count for nothing.
static inline uint32_t wire_take_number(struct wire *wire, size_t size)
{
	struct wire part = wire_take(wire, size);
	uint32_t number = 0;
	for (size_t i = 0; i < part.size; i++)
		number = number << 8 | part.at[i];
	return number;
}

static inline void wire_give_up(struct wire *wire)
{
	wire->size = wire->missing = 0;
}

static inline bool wire_starts_with(struct wire wire, const char *text)
{
	return wire.size >= strlen(text) && memcmp(wire.at, text, strlen(text)) == 0;
}

// Up to any NUL. The result is the caller's.
static inline char *wire_text(struct wire wire)
{
	return xasprintf("%.*s", (int)wire.size, (const char *)wire.at);
}

// Likewise, and it ends in "..." if it was cut.
static inline char *wire_quote(struct wire wire)
{
	return xasprintf("%.*s%s", (int)wire.size, (const char *)wire.at,
			 wire.missing ? "..." : "");
}

// False if the method is none. FastCGI carries HTTP's requests too.
bool http_add(struct wire method, struct wire target, message_vec *out);

enum sql_dialect { SQL_POSTGRES, SQL_MYSQL };
void sql_add(struct wire statements, enum sql_dialect dialect, message_vec *out);
