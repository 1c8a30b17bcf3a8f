// RESP's arrays of bulk strings. Its inline form is left unread: any line would pass for one.
#include "base/text.h"
#include "guard/request/protocol.h"

#include <ctype.h>

enum { LONGEST_VERB = 24, MOST_DIGITS = 9, MOST_MARKS = 4 };

// The commands that may carry a credential among their arguments.
static const char *const guarded_verbs[] = {
	"ACL", "AUTH", "CONFIG", "HELLO", "MIGRATE", "SENTINEL"
};

// Reads a line such as "$3". Returns -1 for any other.
static long take_count(struct wire *wire, char mark)
{
	struct wire line = wire_take_line(wire);
	if (line.missing || line.size < 2 || line.size > 1 + MOST_DIGITS || line.at[0] != mark)
		return -1;
	long count = 0;
	for (size_t i = 1; i < line.size; i++) {
		if (!isdigit(line.at[i]))
			return -1;
		count = 10 * count + (line.at[i] - '0');
	}
	return count;
}

static bool take_string(struct wire *wire, struct wire *out)
{
	long size = take_count(wire, '$');
	if (size < 0)
		return false;
	*out = wire_take(wire, size);
	wire_take(wire, strlen("\r\n"));
	return true;
}

// A module's commands have a dot in them, so there is no list to check against.
static char *read_verb(struct wire word)
{
	AUTO_FREE char *verb = wire_text(word);
	for (char *at = verb; *at; at++) {
		if (!isalpha((uint8_t)*at) && !strchr("._-", *at))
			return NULL;
		*at = (char)toupper((uint8_t)*at);
	}
	bool is_whole = strlen(verb) == word.size && !word.missing;
	return is_whole && word.size && word.size <= LONGEST_VERB ? take(&verb) : NULL;
}

bool resp_read(struct wire *wire, message_vec *out)
{
	struct wire word;
	long count = take_count(wire, '*');
	char *verb = count > 0 && take_string(wire, &word) ? read_verb(word) : NULL;
	if (!verb)
		return false;
	struct message *message = vec_push(out, { verb, xstrdup(verb), xstrdup(verb) });
	for (long i = 1; i < MIN(count, MOST_MARKS + 2); i++)
		text_append(&message->shape, " ", i <= MOST_MARKS ? "?" : "...");
	long taken = 1;
	for (; taken < count && take_string(wire, &word); taken++) {
		AUTO_FREE char *argument = wire_quote(word);
		text_append(&message->text, " ", argument);
	}
	if (taken < count) {
		text_append(&message->text, " ", "...");
		wire_give_up(wire);
	}
	if (TEXT_INDEX(verb, guarded_verbs) >= 0)
		free(take(&message->text));
	return true;
}
