#include "report/brief.h"

#include "base/text.h"

#include <ctype.h>
#include <string.h>

#define ANONYMOUS "(anonymous namespace)::"

enum { LONGEST_IN_FULL = 60 };

// Of one character; or of an operator or an arrow, whose angle brackets open and close nothing.
static size_t token_length(const char *at)
{
	if (text_starts_with(at, "operator"))
		return strlen("operator") + strspn(at + strlen("operator"), "<=>-");
	return text_starts_with(at, "->") ? strlen("->") : 1;
}

// The bracket that closes the one at `at`, or NULL.
static const char *closing_bracket(const char *at)
{
	for (int depth = 0; *at; at += token_length(at)) {
		if (*at == '<' || *at == '(')
			depth++;
		else if ((*at == '>' || *at == ')') && --depth == 0)
			return at;
	}
	return NULL;
}

// Rust's <Type as Trait>::method follows no name, and is what tells its function from others.
static bool opens_arguments(const char *name, const char *at)
{
	bool follows_name = at > name && (isalnum((unsigned char)at[-1]) || strchr("_]", at[-1]));
	return (*at == '<' && follows_name) || (*at == '(' && at[1] != ')');
}

// Returns false if the brackets do not match.
static bool print_brief(const char *name, FILE *out)
{
	for (const char *at = name; *at;) {
		if (text_starts_with(at, ANONYMOUS)) {
			at += strlen(ANONYMOUS);
		} else if (text_starts_with(at, "[abi:")) {
			at += strcspn(at, "]");
			at += *at == ']';
		} else if (opens_arguments(name, at)) {
			const char *end = closing_bracket(at);
			if (!end)
				return false;
			fprintf(out, "%c...%c", *at, *end);
			at = end + 1;
		} else {
			fwrite(at, 1, token_length(at), out);
			at += token_length(at);
		}
	}
	return true;
}

char *brief_name(const char *name)
{
	if (strlen(name) <= LONGEST_IN_FULL || !strstr(name, "::"))
		return xstrdup(name);
	AUTO_FREE char *brief = NULL;
	FILE *out = xopen_memstream(&brief);
	bool is_sound = print_brief(name, out);
	fclose(out);
	return is_sound ? take(&brief) : xstrdup(name);
}
