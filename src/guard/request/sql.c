// Takes the literals and the comments out of SQL. Where it cannot be sure that a string has ended,
// it stops, since it would otherwise keep the inside of the next one.
#include "base/text.h"
#include "guard/request/protocol.h"

#include <ctype.h>

static const char *const verbs[] = {
	"ABORT",      "ALTER",	    "ANALYZE",	"BEGIN",    "CALL",    "CHANGE",   "CHECK",
	"CHECKPOINT", "CHECKSUM",   "CLOSE",	"CLUSTER",  "COMMENT", "COMMIT",   "COPY",
	"CREATE",     "DEALLOCATE", "DECLARE",	"DELETE",   "DESC",    "DESCRIBE", "DISCARD",
	"DO",	      "DROP",	    "END",	"EXECUTE",  "EXPLAIN", "FETCH",	   "FLUSH",
	"GRANT",      "HANDLER",    "INSERT",	"KILL",	    "LISTEN",  "LOAD",	   "LOCK",
	"MERGE",      "MOVE",	    "NOTIFY",	"OPTIMIZE", "PREPARE", "PURGE",	   "REFRESH",
	"REINDEX",    "RELEASE",    "RENAME",	"REPAIR",   "REPLACE", "RESET",	   "REVOKE",
	"ROLLBACK",   "SAVEPOINT",  "SELECT",	"SET",	    "SHOW",    "START",	   "STOP",
	"TABLE",      "TRUNCATE",   "UNLISTEN", "UNLOCK",   "UPDATE",  "USE",	   "VACUUM",
	"VALUES",     "WITH",	    "XA",
};

static bool is_in_word(char byte)
{
	return isalnum((uint8_t)byte) || byte == '_' || (uint8_t)byte >= 0x80;
}

static const char *after_word(const char *at)
{
	while (is_in_word(*at) || *at == '$')
		at++;
	return at;
}

// Each of these returns where what starts here ends, or NULL if that is not known.

// Whether a backslash escapes a quote depends on the server's settings. And in some character sets
// its byte may be the second half of another character.
static const char *after_quoted(const char *start)
{
	for (const char *at = start + 1; *at; at++) {
		if (*at == '\\' && (at[1] == *start || (uint8_t)at[-1] >= 0x80))
			return NULL;
		if ((*at == '\\' && at[1]) || (*at == *start && at[1] == *start))
			at++;
		else if (*at == *start)
			return at + 1;
	}
	return NULL;
}

static const char *after_dollars(const char *start)
{
	const char *at = start + 1;
	while (is_in_word(*at))
		at++;
	if (*at != '$' || isdigit((uint8_t)start[1]))
		return at; // A parameter.
	size_t size = at + 1 - start;
	const char *closing = memmem(at + 1, strlen(at + 1), start, size);
	return closing ? closing + size : NULL;
}

static const char *after_comment(const char *start, bool nests)
{
	unsigned depth = 1;
	for (const char *at = start + 2; *at; at++) {
		if (nests && text_starts_with(at, "/*")) {
			depth++;
			at++;
		} else if (text_starts_with(at, "*/")) {
			if (!--depth)
				return at + 2;
			at++;
		}
	}
	return NULL;
}

static const char *after_number(const char *at)
{
	while (is_in_word(*at) || *at == '.' ||
	       (*at && strchr("+-", *at) && tolower(at[-1]) == 'e'))
		at++;
	return at;
}

enum token { TOKEN_SPACE, TOKEN_LITERAL, TOKEN_OTHER };

static bool starts_line_comment(const char *at, bool is_mysql)
{
	bool has_dashes = text_starts_with(at, "--");
	return is_mysql ? *at == '#' || (has_dashes && (uint8_t)at[2] <= ' ') : has_dashes;
}

static const char *after_token(const char *at, enum sql_dialect dialect, enum token *token)
{
	bool is_mysql = dialect == SQL_MYSQL;
	*token = TOKEN_SPACE;
	if (isspace((uint8_t)*at))
		return at + 1;
	if (starts_line_comment(at, is_mysql))
		return at + strcspn(at, is_mysql ? "\n" : "\r\n");
	if (text_starts_with(at, "/*"))
		return after_comment(at, !is_mysql);
	*token = TOKEN_LITERAL;
	if (*at == '\'' || (*at == '"' && is_mysql))
		return after_quoted(at);
	if (*at == '$' && !is_mysql)
		return after_dollars(at);
	if (isdigit((uint8_t)*at) || (*at == '.' && isdigit((uint8_t)at[1])))
		return after_number(at + 1);
	*token = TOKEN_OTHER;
	if (*at == (is_mysql ? '`' : '"'))
		return after_quoted(at);
	return is_in_word(*at) ? after_word(at) : at + 1;
}

// Returns where the next statement starts, or NULL if this one is cut short.
static const char *write_shape(const char *at, enum sql_dialect dialect, FILE *out)
{
	bool has_word = false, has_space = false;
	while (*at && *at != ';') {
		enum token token;
		const char *end = after_token(at, dialect, &token);
		if (token != TOKEN_SPACE && has_word && has_space)
			fputc(' ', out);
		if (!end)
			return NULL;
		if (token == TOKEN_LITERAL)
			fputc('?', out);
		else if (token == TOKEN_OTHER)
			fwrite(at, 1, end - at, out);
		has_space = token == TOKEN_SPACE;
		has_word |= !has_space;
		at = end;
	}
	return at;
}

// NULL if it starts with none.
static const char *find_verb(const char *shape)
{
	shape += strspn(shape, "( ");
	AUTO_FREE char *word = xasprintf("%.*s", (int)(after_word(shape) - shape), shape);
	int index = TEXT_INDEX_ANY_CASE(word, verbs);
	return index < 0 ? NULL : verbs[index];
}

void sql_add(struct wire statements, enum sql_dialect dialect, message_vec *out)
{
	AUTO_FREE char *all = wire_text(statements);
	size_t count_before = out->count;
	for (const char *at = all, *end; at && *at; at = end ? end + (*end == ';') : NULL) {
		AUTO_FREE char *shape = NULL;
		FILE *stream = xopen_memstream(&shape);
		end = write_shape(at, dialect, stream);
		fclose(stream);
		const char *verb = find_verb(shape);
		bool is_cut = statements.missing && (!end || !*end);
		size_t length = end ? (size_t)(end - at) : strlen(at);
		if (verb)
			vec_push(out,
				 { xstrdup(verb),
				   xasprintf("%s%s", shape, is_cut || !end ? "..." : ""),
				   xasprintf("%.*s%s", (int)length, at, is_cut ? "..." : "") });
	}
	if (out->count == count_before)
		vec_push(out, { xstrdup("(SQL)") });
}
