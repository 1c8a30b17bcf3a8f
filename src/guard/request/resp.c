// RESP's arrays of bulk strings. Its inline form is left unread: any line would pass for one.
#include "base/text.h"
#include "guard/request/protocol.h"
#include "guard/request/resp_verbs.h"
#include "model/incident.h"

#include <ctype.h>

enum { LONGEST_VERB = 24, MOST_DIGITS = 9, MOST_MARKS = 4 };

// The commands that may carry a credential among their arguments.
static const char *const guarded_verbs[] = {
	"ACL", "AUTH", "CONFIG", "HELLO", "MIGRATE", "SENTINEL"
};

// Reads a line such as "$3". Returns -1 for any other.
static long take_count(struct wire *wire, uint8_t mark)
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

static bool is_listed(const char *word, size_t length, const char *list)
{
	AUTO_FREE char *spaced = xasprintf(" %.*s ", (int)length, word);
	return strstr(list, spaced);
}

static bool is_command(const char *verb)
{
	size_t length = strcspn(verb, ".");
	return verb[length] ? is_listed(verb, length, resp_modules)
			    : is_listed(verb, length, resp_verbs) ||
				      is_listed(verb, length, resp_waiting_verbs);
}

// NULL if it is no command that we know.
static char *read_verb(struct wire word)
{
	AUTO_FREE char *verb = wire_text(word);
	for (char *at = verb; *at; at++) {
		if (!isalpha((uint8_t)*at) && !strchr("._-", *at))
			return NULL;
		*at = (char)toupper((uint8_t)*at);
	}
	bool is_whole = strlen(verb) == word.size && !word.missing;
	return is_whole && word.size <= LONGEST_VERB && is_command(verb) ? take(&verb) : NULL;
}

bool resp_read(struct wire *wire, message_vec *out)
{
	struct wire word;
	long count = take_count(wire, '*');
	if (count <= 0 || !take_string(wire, &word))
		return false;
	char *verb = read_verb(word) ?: xstrdup("(RESP)");
	struct message *message = vec_push(out, { verb, xstrdup(verb), xstrdup(verb) });
	message->waits_by_design = is_listed(verb, strlen(verb), resp_waiting_verbs);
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
	if (TEXT_INDEX(verb, guarded_verbs) >= 0 || !verb_is_known(verb))
		free(take(&message->text));
	return true;
}
