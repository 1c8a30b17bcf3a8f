// Memcached's text protocol, with its meta commands. A value is a body, and is passed over.
#include "base/text.h"
#include "guard/request/protocol.h"

enum { MOST_MARKS = 4 };

static const struct command {
	const char *verb;
	unsigned size_argument; // Which gives the size of its value, from 1; or 0.
} commands[] = {
	{ "add", 4 },	  { "append", 4 }, { "cas", 4 }, { "decr" },	    { "delete" },
	{ "flush_all" },  { "gat" },	   { "gats" },	 { "get" },	    { "gets" },
	{ "incr" },	  { "lru" },	   { "ma" },	 { "lru_crawler" }, { "md" },
	{ "me" },	  { "mg" },	   { "mn" },	 { "ms", 2 },	    { "prepend", 4 },
	{ "replace", 4 }, { "set", 4 },	   { "slabs" },	 { "stats" },	    { "touch" },
	{ "verbosity" },  { "version" },   { "watch" },
};

static const struct command *find_command(const char *verb)
{
	for (size_t i = 0; i < LENGTH(commands); i++)
		if (strcmp(verb, commands[i].verb) == 0)
			return &commands[i];
	return NULL;
}

bool memcached_read(struct wire *wire, message_vec *out)
{
	struct wire line = wire_take_line(wire);
	AUTO_FREE char *words = wire_text(line);
	char *rest = words;
	const struct command *command = find_command(strsep(&rest, " "));
	if (!command || (line.missing && !rest))
		return false;
	struct message *message =
		vec_push(out, { xstrdup(command->verb), xstrdup(command->verb), wire_quote(line) });
	bool has_skipped_value = !command->size_argument;
	for (unsigned i = 1; rest; i++) {
		const char *word = strsep(&rest, " ");
		if (i <= MOST_MARKS + 1)
			text_append(&message->shape, " ", i <= MOST_MARKS ? "?" : "...");
		if (i == command->size_argument) {
			wire_take(wire, MIN(strtoul(word, NULL, 10), UINT32_MAX) + strlen("\r\n"));
			has_skipped_value = true;
		}
	}
	if (!has_skipped_value)
		wire_give_up(wire);
	return true;
}
