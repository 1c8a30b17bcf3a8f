#include "base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <time.h>

static bool steers_terminal(uint32_t point)
{
	bool control = point < 0x20 || (point >= 0x7f && point < 0xa0);
	bool reorders =
		(point >= 0x202a && point <= 0x202e) || (point >= 0x2066 && point <= 0x2069);
	return control || reorders;
}

// The length of the printable UTF-8 character at text, or 0.
static size_t printable_length(const unsigned char *text)
{
	static const uint32_t least[] = { 0, 0, 0x80, 0x800, 0x10000 };
	size_t length = text[0] < 0x80 ? 1 : (size_t)__builtin_clz(~((uint32_t)text[0] << 24));
	if (length > 4 || (length == 1 && text[0] >= 0x80))
		return 0;
	uint32_t point = length == 1 ? text[0] : text[0] & (0x7fU >> length);
	for (size_t i = 1; i < length; i++) {
		if ((text[i] & 0xc0) != 0x80)
			return 0;
		point = point << 6 | (text[i] & 0x3f);
	}
	bool valid = point >= least[length] && point <= 0x10ffff && (point & ~0x7ffU) != 0xd800;
	return valid && !steers_terminal(point) ? length : 0;
}

char *text_printable(const char *text)
{
	char *copy = xcalloc(strlen(text) + 1, 4), *end = copy;
	for (const unsigned char *at = (const unsigned char *)text; *at;) {
		size_t length = printable_length(at);
		if (length)
			end = mempcpy(end, at, length);
		else
			end += sprintf(end, "\\x%02x", *at);
		at += MAX(length, 1);
	}
	return xreallocarray(copy, end - copy + 1, 1);
}

const char *text_base_name(const char *path)
{
	const char *slash = strrchr(path, '/');
	return slash ? slash + 1 : path;
}

bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

char *text_to_lower(char *text)
{
	for (char *letter = text; *letter; letter++)
		*letter = (char)tolower((unsigned char)*letter);
	return text;
}

const char *text_plural(uint64_t count)
{
	return count == 1 ? "" : "s";
}

struct short_text text_duration(double ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	size_t unit = 0;
	for (; ns >= 999.5 && unit + 1 < LENGTH(units); unit++)
		ns /= 1000;
	struct short_text out;
	snprintf(out.text, sizeof(out.text), "%.*f %s", unit && ns < 9.95, ns, units[unit]);
	return out;
}

struct short_text text_count(uint64_t count)
{
	char digits[24];
	struct short_text out = { "" };
	int length = snprintf(digits, sizeof(digits), "%" PRIu64, count);
	for (int from = 0, to = 0; from < length; from++) {
		if (from && (length - from) % 3 == 0)
			out.text[to++] = ',';
		out.text[to++] = digits[from];
	}
	return out;
}

struct short_text text_time(int64_t unix_ns)
{
	unix_ns = MAX(unix_ns, 0);
	time_t seconds = unix_ns / NS_PER_S;
	struct tm utc;
	struct short_text out;
	size_t length = strftime(out.text, sizeof(out.text), "%FT%T", gmtime_r(&seconds, &utc));
	snprintf(out.text + length, sizeof(out.text) - length, ".%06dZ",
		 (int)(unix_ns % NS_PER_S / NS_PER_US));
	return out;
}

void text_append(char **text, const char *separator, const char *more)
{
	AUTO_FREE char *before = *text;
	*text = before ? xasprintf("%s%s%s", before, separator, more) : xstrdup(more);
}

int text_index(const char *text, const char *const *words, size_t count,
	       int (*compare)(const char *, const char *))
{
	for (size_t i = 0; i < count; i++)
		if (words[i] && compare(text, words[i]) == 0)
			return (int)i;
	return -1;
}
