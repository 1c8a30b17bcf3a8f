#include "guard/request/request.h"

#include "base/text.h"
#include "guard/request/protocol.h"

#include <ctype.h>

enum { MOST_LISTED = 4, LONGEST_LINE = 1024 };

static protocol_reader *const readers[] = { resp_read,	   http_read,  fastcgi_read,
					    postgres_read, mysql_read, memcached_read };

static void messages_free(message_vec *messages)
{
	VEC_EACH(message, messages) {
		free(message->verb);
		free(message->shape);
		free(message->text);
	}
	vec_free(messages);
}

// Returns whether more came after those that could be read.
static bool read_messages(struct wire whole, bool must_fit, message_vec *out)
{
	for (size_t i = 0; i < LENGTH(readers); i++) {
		struct wire wire = whole;
		bool is_understood = true;
		while (wire.size && is_understood)
			is_understood = readers[i](&wire, out);
		if (out->count && (!must_fit || (is_understood && !wire.ran_out)))
			return wire.missing || !is_understood;
		messages_free(out);
	}
	return false;
}

// NULL if it is none of those that we know and cannot read.
static const char *explain_unread(struct wire wire)
{
	enum { TLS_FIRST_TYPE = 20, TLS_LAST_TYPE = 23, TLS_MAJOR = 3, HEADERS_FRAME = 1 };
	const uint8_t *at = wire.at;
	if (wire.size >= 2 && at[0] >= TLS_FIRST_TYPE && at[0] <= TLS_LAST_TYPE &&
	    at[1] == TLS_MAJOR)
		return "(TLS)";
	// A frame of headers on a stream that a client opened, which has an odd number.
	bool is_frame = wire.size >= 9 && !at[0] && at[3] == HEADERS_FRAME && !at[5] && at[8] % 2;
	return is_frame || wire_starts_with(wire, "PRI * HTTP/2") ? "(HTTP/2)" : NULL;
}

// Any protocol can carry one, in a statement, a setting or a query string.
static bool may_hold_password(const char *text)
{
	return strcasestr(text, "passw") || strcasestr(text, "identified");
}

static const char *form_at(const struct message *message, enum request_level level)
{
	if (level == LEVEL_TEXT && message->text && !may_hold_password(message->text))
		return message->text;
	return level != LEVEL_VERB && message->shape ? message->shape : message->verb;
}

static void put_on_one_line(char *text)
{
	char *end = text;
	for (const char *at = text; *at && end < text + LONGEST_LINE; at++) {
		if (!isspace((uint8_t)*at))
			*end++ = *at;
		else if (end > text && end[-1] != ' ')
			*end++ = ' ';
	}
	end[end > text && end[-1] == ' ' ? -1 : 0] = '\0';
}

// Nothing shows which of several requests in one read was the slow one, so each is named, once.
static char *list_forms(const message_vec *messages, bool has_more, enum request_level level)
{
	const char *listed[MOST_LISTED];
	size_t count = 0;
	AUTO_FREE char *list = xstrdup(listed[count++] = form_at(messages->items, level));
	VEC_EACH(message, messages) {
		const char *form = form_at(message, level);
		if (text_index(form, listed, count, strcmp) >= 0)
			continue;
		has_more |= count == MOST_LISTED;
		if (count < MOST_LISTED)
			text_append(&list, "; ", listed[count++] = form);
	}
	if (has_more)
		text_append(&list, "; ", "...");
	put_on_one_line(list);
	return text_printable(list);
}

// Requests that came together are a kind of their own, as the reply may be to any of them.
static struct request_kind kind_of(const message_vec *messages)
{
	struct request_kind kind = { 0, 1 };
	VEC_EACH(message, messages) {
		if (!verb_is_known(message->verb) || message->waits_by_design)
			return (struct request_kind){ 0 };
		const char *shape = form_at(message, LEVEL_SHAPE);
		AUTO_FREE char *family =
			message->family_length
				? xasprintf("%.*s", (int)message->family_length, shape)
				: xstrdup(message->verb);
		kind = (struct request_kind){ hash_mix_text(kind.own + message->options_hash,
							    shape),
					      hash_mix_text(kind.family, family) };
	}
	return kind;
}

struct request request_parse(const uint8_t *bytes, size_t size, size_t whole_size,
			     enum request_level level, struct request_kind *kind)
{
	struct wire wire = { bytes, size, MAX(whole_size, size) - size };
	CLEANUP(messages_free) message_vec messages = { 0 };
	// A few binary bytes can be read in several ways, so one whose lengths fit comes first.
	bool has_more = read_messages(wire, true, &messages);
	const char *unread = explain_unread(wire);
	if (!messages.count && !unread)
		has_more = read_messages(wire, false, &messages);
	if (!messages.count)
		vec_push(&messages, { xstrdup(unread ?: "(unknown protocol)") });
	if (kind)
		*kind = kind_of(&messages);
	return (struct request){ list_forms(&messages, has_more, LEVEL_VERB),
				 level == LEVEL_VERB ? NULL
						     : list_forms(&messages, has_more, level) };
}
