// HTTP/1, RFC 9112. Only the request line is read.
#include "base/text.h"
#include "guard/request/protocol.h"

#include <ctype.h>

enum { LONGEST_METHOD = 16, LONGEST_NAME = 24, LONGEST_MIXED_NAME = 11 };

static bool is_method(struct wire word)
{
	for (size_t i = 0; i < word.size; i++)
		if (!isupper(word.at[i]) && word.at[i] != '-')
			return false;
	return word.size >= 3 && word.size <= LONGEST_METHOD && !word.missing;
}

static bool is_version(const char *segment)
{
	return segment[0] == 'v' && isdigit((uint8_t)segment[1]) &&
	       strlen(segment) <= strlen("v10") && !isalpha((uint8_t)segment[2]);
}

// A name that a programmer chose is short, and made of words.
static bool looks_like_name(const char *segment)
{
	bool has_upper = false, has_lower = false, is_hex = true;
	for (const char *at = segment; *at; at++) {
		if (!isalpha((uint8_t)*at) && !strchr("-_.", *at))
			return is_version(segment);
		has_upper |= isupper((uint8_t)*at) != 0;
		has_lower |= islower((uint8_t)*at) != 0;
		is_hex &= isxdigit((uint8_t)*at) != 0;
	}
	size_t length = strlen(segment);
	return length <= (has_upper && has_lower ? LONGEST_MIXED_NAME : LONGEST_NAME) &&
	       !(is_hex && length > strlen("decade"));
}

// A request to a proxy names the host, and perhaps a user and a password with it.
static struct wire without_authority(struct wire target)
{
	if (wire_starts_with(target, "/"))
		return target;
	const uint8_t *scheme_end = memmem(target.at, target.size, "://", 3);
	wire_take(&target, scheme_end ? (size_t)(scheme_end + 3 - target.at) : target.size);
	const uint8_t *slash = memchr(target.at, '/', target.size);
	wire_take(&target, slash ? (size_t)(slash - target.at) : target.size);
	return target;
}

bool http_add(struct wire method, struct wire target, message_vec *out)
{
	if (!is_method(method))
		return false;
	target = without_authority(target);
	struct message *message = vec_push(out, { wire_text(method) });
	if (!target.size)
		return true;
	AUTO_FREE char *whole = wire_quote(target), *path = wire_text(target), *shape = NULL;
	size_t length = strcspn(path, "?#");
	bool is_cut = target.missing && !path[length];
	path[length] = '\0';
	for (char *rest = path, *segment; (segment = strsep(&rest, "/"));)
		text_append(&shape, "/",
			    !rest && is_cut ? "..." : (looks_like_name(segment) ? segment : "?"));
	message->shape = xasprintf("%s %s", message->verb, shape);
	message->text = xasprintf("%s %s", message->verb, whole);
	const char *slash = strrchr(message->shape, '/');
	message->family_length = slash ? slash + 1 - message->shape : 0;
	return true;
}

bool http_read(struct wire *wire, message_vec *out)
{
	struct wire line = wire_take_line(wire);
	if (!line.size) // A client may send an empty one first.
		line = wire_take_line(wire);
	struct wire method = wire_take_until(&line, ' '), target = wire_take_until(&line, ' ');
	bool is_whole = wire_starts_with(line, "HTTP/1.");
	if (!is_whole && !(line.missing + target.missing && wire_starts_with(target, "/")))
		return false;
	// A server answers one request before it turns to the next.
	wire_give_up(wire);
	return http_add(method, target, out);
}
