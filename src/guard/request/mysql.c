// MySQL's and MariaDB's client protocol. The values that an execution carries are never read.
#include "guard/request/protocol.h"

enum { HEADER_SIZE = 4, RESPONSE_FILLER_OFFSET = 9, RESPONSE_FILLER_SIZE = 19 };

enum command {
	COM_QUIT = 0x01,
	COM_INIT_DB = 0x02,
	COM_QUERY = 0x03,
	COM_PING = 0x0e,
	COM_CHANGE_USER = 0x11,
	COM_STMT_PREPARE = 0x16,
	COM_STMT_EXECUTE = 0x17,
	COM_STMT_CLOSE = 0x19,
	COM_STMT_RESET = 0x1a,
	COM_STMT_FETCH = 0x1c,
	COM_STMT_BULK_EXECUTE = 0xfa,
};

static uint32_t take_little_endian(struct wire *wire, size_t size)
{
	return __builtin_bswap32(wire_take_number(wire, size) << 8 * (sizeof(uint32_t) - size));
}

// The answer to the server's greeting is known by the zeroes that are reserved in it.
static bool is_login(struct wire body)
{
	static const uint8_t zeroes[RESPONSE_FILLER_SIZE];
	wire_take(&body, RESPONSE_FILLER_OFFSET);
	return body.size >= sizeof(zeroes) && memcmp(body.at, zeroes, sizeof(zeroes)) == 0;
}

// With query attributes, their count and a 1 come first. Any values that follow hide the statement.
static void add_query(struct wire body, message_vec *out)
{
	bool has_attributes = body.size >= 2 && body.at[0] < ' ' && body.at[1] == 1;
	if (has_attributes && wire_take_number(&body, 2) != 1)
		vec_push(out, { xstrdup("(SQL)") });
	else
		sql_add(body, SQL_MYSQL, out);
}

// The text of a statement that was prepared in an earlier request has gone.
static void add_execution(message_vec *out)
{
	if (!out->count)
		vec_push(out, { xstrdup("EXECUTE") });
}

bool mysql_read(struct wire *wire, message_vec *out)
{
	if (wire->size <= HEADER_SIZE)
		return false;
	uint32_t size = take_little_endian(wire, 3), sequence = wire_take_number(wire, 1);
	struct wire body = wire_take(wire, size);
	if (sequence == 1 && is_login(body)) {
		vec_push(out, { xstrdup(LOGIN) });
		wire_give_up(wire);
		return true;
	}
	switch (sequence || !size ? 0 : wire_take_number(&body, 1)) {
	case COM_QUERY:
		add_query(body, out);
		return true;
	case COM_STMT_PREPARE:
		sql_add(body, SQL_MYSQL, out);
		return true;
	case COM_STMT_EXECUTE:
	case COM_STMT_BULK_EXECUTE:
	case COM_STMT_FETCH:
		add_execution(out);
		return true;
	case COM_INIT_DB:
		vec_push(out, { xstrdup("USE") });
		return true;
	case COM_CHANGE_USER:
		vec_push(out, { xstrdup(LOGIN) });
		wire_give_up(wire);
		return true;
	case COM_QUIT:
	case COM_PING:
		return size == 1;
	case COM_STMT_CLOSE:
	case COM_STMT_RESET:
		return size == 1 + sizeof(uint32_t);
	default:
		return false;
	}
}
