// FastCGI 1.0. Of the parameters, which hold every header, only the method and the URI are read.
#include "guard/request/protocol.h"

enum { VERSION = 1, BEGIN_REQUEST = 1, PARAMS = 4, HEADER_SIZE = 8, BEGIN_SIZE = 8 };

// Returns its type, or 0 if there is none.
static uint32_t take_record(struct wire *wire, struct wire *content)
{
	if (wire->size < HEADER_SIZE || wire_take_number(wire, 1) != VERSION)
		return 0;
	uint32_t type = wire_take_number(wire, 1);
	wire_take(wire, 2); // The request's ID.
	uint32_t size = wire_take_number(wire, 2), padding = wire_take_number(wire, 1);
	wire_take(wire, 1);
	*content = wire_take(wire, size);
	wire_take(wire, padding);
	return type;
}

static uint32_t take_length(struct wire *wire)
{
	return wire_take_number(wire, wire->size && wire->at[0] >> 7 ? 4 : 1) & INT32_MAX;
}

static bool is_named(struct wire name, const char *text)
{
	return name.size == strlen(text) && !name.missing && wire_starts_with(name, text);
}

bool fastcgi_read(struct wire *wire, message_vec *out)
{
	struct wire content, method = { wire->at }, uri = { wire->at };
	if (take_record(wire, &content) != BEGIN_REQUEST || content.size != BEGIN_SIZE)
		return false;
	// A pair may be split between records, so a later one need not start with a pair.
	bool has_params = take_record(wire, &content) == PARAMS;
	while (has_params && content.size) {
		uint32_t name_size = take_length(&content), value_size = take_length(&content);
		struct wire name = wire_take(&content, name_size);
		struct wire value = wire_take(&content, value_size);
		if (is_named(name, "REQUEST_METHOD"))
			method = value;
		else if (is_named(name, "REQUEST_URI"))
			uri = value;
	}
	wire_give_up(wire);
	if (!http_add(method, uri, out))
		vec_push(out, { xstrdup("(FastCGI)") });
	return true;
}
