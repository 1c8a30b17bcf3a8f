#include "counters/explain/lines.h"

#include "base/file.h"
#include "base/text.h"
#include "base/utf16.h"

#include <errno.h>
#include <fcntl.h>

// The same text in UTF-8, as a stream that holds it in memory.
static struct error *decode_whole(FILE *raw, FILE **out)
{
	AUTO_VEC VEC(char) bytes = { 0 };
	for (int byte; (byte = getc_unlocked(raw)) != EOF; vec_push(&bytes, (char)byte))
		if (bytes.count == LARGEST_UTF16)
			return error_hint(error_new("it is UTF-16, and larger than %d MiB",
						    LARGEST_UTF16 >> 20),
					  "Save it as UTF-8.");
	if (ferror(raw))
		return error_os(errno, "it broke off");
	const char *text = bytes.items;
	size_t size = bytes.count;
	AUTO_FREE char *copy = NULL;
	struct error *err = utf16_decode(&text, &size, &copy);
	if (err)
		return err;
	*out = fmemopen(NULL, size + 1, "w+"); // It writes a NUL after the text.
	if (!*out)
		return error_os(errno, "it does not fit in memory");
	fwrite(text, 1, size, *out);
	rewind(*out);
	return NULL;
}

struct error *lines_open_file(const char *path, FILE **out)
{
	AUTO(fclose)
	FILE *file = strcmp(path, "-") == 0 ? fdopen(fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0), "r")
					    : fopen(path, "re");
	if (!file)
		return error_os(errno, "cannot open %s", lines_name_of(path));
	// UTF-16's byte order mark starts with 0xfe or 0xff, which UTF-8 never has.
	if (ungetc(getc(file), file) < 0xfe) {
		*out = take(&file);
		return NULL;
	}
	struct error *err = decode_whole(file, out);
	return err ? error_wrap(err, "cannot read %s", lines_name_of(path)) : NULL;
}

const char *lines_name_of(const char *path)
{
	return strcmp(path, "-") == 0 ? "standard input" : path;
}

static void tidy(char *text)
{
	static const struct {
		const char *from, *to;
	} changes[] = {
		{ "\ufeff", "" },  { "\u00a0", " " }, { "\u202f", " " }, { "\u2009", " " },
		{ "\u2007", " " }, { "\u2019", "'" }, { "\u066c", "'" }, { "\u066b", "." },
	};
	char *to = text;
	for (const char *from = text; *from;) {
		size_t i = (uint8_t)*from < 0x80 ? LENGTH(changes) : 0;
		while (i < LENGTH(changes) && !text_starts_with(from, changes[i].from))
			i++;
		if (i < LENGTH(changes)) {
			to = mempcpy(to, changes[i].to, strlen(changes[i].to));
			from += strlen(changes[i].from);
		} else if (from[0] == '\033' && from[1] == '[') {
			from += 2 + strspn(from + 2, "0123456789;?");
			from += *from != '\0';
		} else {
			*to++ = *from++;
		}
	}
	*to = '\0';
}

static struct error *read_line(struct lines *lines, bool *has_ended)
{
	lines->text.count = 0;
	int byte = getc_unlocked(lines->file);
	if (byte == '\n' && lines->follows_return)
		byte = getc_unlocked(lines->file);
	*has_ended = byte == EOF;
	lines->number += !*has_ended;
	for (; byte != EOF && byte != '\n' && byte != '\r'; byte = getc_unlocked(lines->file)) {
		if (byte == '\0')
			return error_hint(
				error_new("%s " NOT_TEXT, lines->name),
				"Save it as text, in UTF-8. For a perf.data file or a store, use 'perfguard report'.");
		if (lines->text.count == LONGEST_LINE)
			return lines_locate(
				lines, error_new("it is longer than %d MiB", LONGEST_LINE >> 20));
		vec_push(&lines->text, (char)byte);
	}
	if (ferror(lines->file))
		return error_os(errno, "cannot read %s", lines->name);
	lines->follows_return = byte == '\r';
	lines->is_unterminated = byte == EOF;
	vec_push(&lines->text, '\0');
	tidy(lines->text.items);
	return NULL;
}

struct error *lines_next(struct lines *lines, const char **line)
{
	bool has_ended = false;
	struct error *err = lines->is_held ? NULL : read_line(lines, &has_ended);
	lines->is_held = false;
	*line = err || has_ended ? NULL : lines->text.items;
	return err;
}

void lines_hold(struct lines *lines)
{
	lines->is_held = true;
}

struct error *lines_locate(const struct lines *lines, struct error *err)
{
	return err ? error_wrap(err, "%s, line %zu", lines->name, lines->number) : NULL;
}

void lines_free(struct lines *lines)
{
	vec_free(&lines->text);
}

char *lines_trim(char *text)
{
	text += strspn(text, " \t");
	size_t length = strlen(text);
	while (length && strchr(" \t", text[length - 1]))
		text[--length] = '\0';
	return text;
}
