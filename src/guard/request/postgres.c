// PostgreSQL's frontend messages, protocol 3. The values that a Bind carries are never read.
#include "base/text.h"
#include "guard/request/protocol.h"

enum {
	LENGTH_SIZE = 4,
	LONGEST_MESSAGE = 1 << 24, // Longer ones are allowed, but text would pass for their length.
	LONGEST_START_UP = 10000,
	MAJOR_VERSION = 3,
	NO_VERSION = 1234, // Of a request for encryption, or to cancel.
};

static bool is_start_up(struct wire wire)
{
	bool is_long_enough = wire.size >= (size_t)2 * LENGTH_SIZE;
	uint32_t size = wire_take_number(&wire, LENGTH_SIZE), major = wire_take_number(&wire, 2);
	return is_long_enough && size >= 2 * LENGTH_SIZE && size <= LONGEST_START_UP &&
	       (major == MAJOR_VERSION || major == NO_VERSION);
}

// The text of a statement that was prepared in an earlier request has gone, so its name must do.
static void add_bind(struct wire body, message_vec *out)
{
	wire_take_until(&body, '\0'); // The portal.
	struct wire name = wire_take_until(&body, '\0');
	if (out->count)
		return;
	AUTO_FREE char *text = wire_text(name);
	vec_push(out, { xstrdup("EXECUTE"),
			name.size && !name.missing ? xasprintf("EXECUTE %s", text) : NULL });
}

bool postgres_read(struct wire *wire, message_vec *out)
{
	if (is_start_up(*wire)) {
		vec_push(out, { xstrdup(LOGIN) });
		wire_give_up(wire);
		return true;
	}
	if (wire->size < 1 + LENGTH_SIZE)
		return false;
	uint32_t type = wire_take_number(wire, 1), size = wire_take_number(wire, LENGTH_SIZE);
	if (size < LENGTH_SIZE || size >= LONGEST_MESSAGE)
		return false;
	struct wire body = wire_take(wire, size - LENGTH_SIZE);
	switch (type) {
	case 'P':
		wire_take_until(&body, '\0'); // Its name.
		__attribute__((fallthrough));
	case 'Q':
		sql_add(wire_take_until(&body, '\0'), SQL_POSTGRES, out);
		return true;
	case 'B':
		add_bind(body, out);
		return true;
	case 'E':
		if (!out->count)
			vec_push(out, { xstrdup("EXECUTE") });
		return true;
	case 'p':
		vec_push(out, { xstrdup(LOGIN) });
		return true;
	case 'd':
		vec_push(out, { xstrdup("COPY") });
		return true;
	default:
		return type && strchr("CDHSXcf", (int)type);
	}
}
