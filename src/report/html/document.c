// The JSON that a page can show: a profile, a saved audit, or what a command printed.
#include "base/file.h"
#include "base/utf16.h"
#include "model/profile/file.h"
#include "pmu/trust_file.h"
#include "report/html/parts.h"

#include <sys/stat.h>

#define SPACES " \t\r\n"

enum { MOST_LINES = 10000 };

// A line is of the first kind whose keys it has.
static const struct kind {
	const char *name, *keys[3];
} kinds[] = {
	{ "diff", { "verdict", "median_shift", "paths" } },
	{ "audit", { "event", "verdict", "answers" } },
	{ "saved-audit", { "version", "machine", "events" } },
	{ "survey", { "event", "verdict", "correlations" } },
	{ "ranking", { "event", "fisher_score", "healthy" } },
	{ "evaluation", { "auc", "roc", "best_single_event" } },
	{ "anomalies", { "score", "moved", "stack" } },
};

static const struct kind *kind_of(const json_t *line)
{
	for (const struct kind *kind = kinds; kind < kinds + LENGTH(kinds); kind++) {
		bool fits = true;
		for (size_t i = 0; i < LENGTH(kind->keys); i++)
			fits = fits && json_object_get(line, kind->keys[i]);
		if (fits)
			return kind;
	}
	return NULL;
}

static bool can_start_json(int byte)
{
	return byte > 0 && strchr("{" SPACES "\xef\xfe\xff", byte);
}

bool document_is_json(const char *path)
{
	if (strcmp(path, "-") == 0)
		return can_start_json(ungetc(getchar(), stdin));
	struct stat status;
	char start[2];
	if (stat(path, &status) < 0)
		return false;
	if (!S_ISREG(status.st_mode))
		return S_ISFIFO(status.st_mode);
	return file_read_into(start, sizeof(start), "%s", path) && can_start_json((uint8_t)*start);
}

static struct error *add_profile(struct page *page, const char *text, size_t size)
{
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = profile_parse(text, size, &profile);
	if (!err)
		page_add_profile(page, profile);
	return err;
}

static size_t line_number(const char *text, const char *at)
{
	size_t line = 1;
	for (; text < at; text++)
		line += *text == '\n';
	return line;
}

struct error *document_add_text(struct page *page, const char *text, size_t size)
{
	const struct kind *current = NULL;
	FILE *part = NULL;
	const char *at = text, *end = text + size;
	for (size_t count = 0; (at += strspn(at, SPACES)) < end; count++) {
		if (count == MOST_LINES)
			return error_new("it has more than the limit of %s lines",
					 COUNT(MOST_LINES));
		json_error_t problem;
		AUTO_JSON json_t *line = json_loadb(at, end - at, JSON_DISABLE_EOF_CHECK, &problem);
		if (!line)
			return error_new("line %zu: %s", line_number(text, at) + problem.line - 1,
					 problem.text);
		if (!count && json_object_get(line, "guards"))
			return add_profile(page, text, size);
		const struct kind *kind = kind_of(line);
		if (!kind)
			return error_new("line %zu holds nothing that a page can show",
					 line_number(text, at));
		json_int_t version = json_integer_value(json_object_get(line, "version"));
		if (version > TRUST_FILE_VERSION)
			return error_hint(
				error_new("a newer perfguard wrote it, in version %lld", version),
				"Upgrade perfguard to read it.");
		part = kind == current ? part : page_start_part(page, kind->name);
		current = kind;
		json_print_line(line, part);
		at += problem.position;
	}
	return current ? NULL : error_new("it is empty");
}

static struct error *read_input(char **text, size_t *size)
{
	enum { CHUNK = 65536 };
	AUTO_VEC VEC(char) all = { 0 };
	for (size_t got = 1; got; all.count -= CHUNK - got) {
		if (all.count > PROFILE_SIZE_LIMIT)
			return error_new("standard input is larger than the limit of %d MiB",
					 PROFILE_SIZE_LIMIT >> 20);
		got = fread(vec_extend(&all, CHUNK), 1, CHUNK, stdin);
	}
	*size = all.count;
	*text = take(&all.items);
	return NULL;
}

struct error *document_add(struct page *page, const char *path)
{
	bool is_piped = strcmp(path, "-") == 0;
	AUTO_FREE char *text = NULL;
	size_t size = 0;
	struct error *err = is_piped ? read_input(&text, &size)
				     : file_read(path, PROFILE_SIZE_LIMIT, &text, &size);
	if (!text)
		return err;
	AUTO_FREE char *converted = NULL;
	const char *utf8 = text;
	err = utf16_decode(&utf8, &size, &converted) ?: document_add_text(page, utf8, size);
	if (!err)
		return NULL;
	return error_hint(
		error_wrap(err, "cannot show %s", is_piped ? "standard input" : path),
		"Name a store, perf.data, a profile, a saved audit, or what diff, audit or 'detect eval' printed with --format=json.");
}
