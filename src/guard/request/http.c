// HTTP/1, RFC 9112. Only the request line is read.
#include "base/text.h"
#include "guard/request/protocol.h"

#include <ctype.h>

enum { LONGEST_NAME = 24, LONGEST_MIXED_NAME = 11 };

// HTTP's, WebDAV's and those of caches. Any other word may be a client's own.
static const char *const methods[] = {
	"BAN",	 "CONNECT", "COPY",    "DELETE", "GET",	  "HEAD",     "LOCK",	   "MKCALENDAR",
	"MKCOL", "MOVE",    "OPTIONS", "PATCH",	 "POST",  "PROPFIND", "PROPPATCH", "PURGE",
	"PUT",	 "QUERY",   "REPORT",  "SEARCH", "TRACE", "UNLOCK",
};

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

static uint64_t hash_option_names(char *query)
{
	uint64_t sum = 0; // Their order does not matter.
	for (char *value; (value = strsep(&query, "&"));) {
		const char *name = strsep(&value, "=");
		if (value && looks_like_name(name))
			sum += hash_mix_text(0, name);
	}
	return sum;
}

bool http_add(struct wire method, struct wire target, message_vec *out)
{
	AUTO_FREE char *verb = wire_text(method);
	if (method.missing || TEXT_INDEX(verb, methods) < 0)
		return false;
	target = without_authority(target);
	struct message *message = vec_push(out, { take(&verb) });
	if (!target.size)
		return true;
	AUTO_FREE char *whole = wire_quote(target), *path = wire_text(target), *shape = NULL;
	size_t length = strcspn(path, "?#");
	bool is_cut = target.missing && !path[length];
	message->options_hash = hash_option_names(path + length + (path[length] == '?'));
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
	if (http_add(method, target, out))
		return true;
	if (is_whole)
		vec_push(out, { xstrdup("(HTTP)") });
	return is_whole;
}
