#include "pmu/spelling.h"

#include "base/text.h"

#include <ctype.h>
#include <errno.h>

#define SPACES " \t\r\n"

enum { MAX_SPELLING = 255, MAX_SUGGESTIONS = 3 };

void spellings_free(spelling_vec *spellings)
{
	VEC_EACH(spelling, spellings) {
		free(spelling->text);
		free(spelling->group_modifiers);
	}
	vec_free(spellings);
}

static bool skip(const char **rest, char wanted)
{
	*rest += strspn(*rest, SPACES);
	if (**rest != wanted)
		return false;
	++*rest;
	return true;
}

static struct error *split_event(const char **rest, bool joins_previous, spelling_vec *out)
{
	const char *start = *rest + strspn(*rest, SPACES), *end = start;
	// A breakpoint's slash gives its length, and has no partner.
	bool pairs_slashes = !text_starts_with(start, "mem:"), is_in_terms = false;
	for (; *end && (is_in_terms || !strchr(",{}" SPACES, *end)); end++)
		is_in_terms ^= pairs_slashes && *end == '/';
	if (is_in_terms)
		return error_new("a closing / is missing");
	if (end == start)
		return error_new("an event's name is missing");
	if (end - start > MAX_SPELLING || out->count == MAX_EVENTS)
		return error_new("there may be %d events, of %d characters each", MAX_EVENTS,
				 MAX_SPELLING);
	vec_push(out, { xasprintf("%.*s", (int)(end - start), start), NULL, joins_previous });
	*rest = end;
	return NULL;
}

static struct error *split_group(const char **rest, spelling_vec *out)
{
	size_t first = out->count;
	do {
		struct error *err = split_event(rest, out->count > first, out);
		if (err)
			return err;
	} while (skip(rest, ','));
	for (size_t i = first; i < out->count; i++)
		out->items[i].is_in_group = true;
	if (!skip(rest, '}'))
		return error_new("a closing } is missing");
	if (skip(rest, ':')) {
		size_t length = strcspn(*rest, "," SPACES);
		for (size_t i = first; i < out->count; i++)
			out->items[i].group_modifiers =
				xasprintf("%.*s", (int)MIN(length, MAX_SPELLING), *rest);
		*rest += length;
	}
	return NULL;
}

struct error *spelling_split(const char *list, spelling_vec *out)
{
	const char *rest = list;
	struct error *err;
	do
		err = skip(&rest, '{') ? split_group(&rest, out) : split_event(&rest, false, out);
	while (!err && skip(&rest, ','));
	if (!err && *rest)
		err = error_new("a comma is missing before '%.40s'", rest);
	if (!err)
		return NULL;
	return error_hint(error_wrap(err, "cannot read the events '%.200s'", list),
			  "Write them as in cycles,page-faults:u,{branches,branch-misses}.");
}

bool spelling_is_single(const char *list)
{
	AUTO_SPELLINGS spelling_vec spellings = { 0 };
	error_free(spelling_split(list, &spellings)); // Whoever opens it will say what is wrong.
	return *list && spellings.count <= 1 && !strpbrk(list, "{*");
}

bool spelling_number(const char *text, int base, uint64_t *out)
{
	char *end;
	errno = 0;
	uint64_t value = strtoull(text, &end, base);
	if (!isxdigit((unsigned char)*text) || *end || errno)
		return false;
	*out = value;
	return true;
}

static int fold(char letter)
{
	return strchr("_.:", letter) ? '-' : tolower((unsigned char)letter);
}

// The number of letters to add, drop or change.
static size_t edit_distance(const char *from, const char *to)
{
	size_t row[MAX_SPELLING + 1], length = strnlen(to, MAX_SPELLING);
	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (; *from; from++) {
		size_t diagonal = row[0]++;
		for (size_t j = 1; j <= length; j++) {
			size_t changed = diagonal + (fold(*from) != fold(to[j - 1]));
			diagonal = row[j];
			row[j] = MIN(changed, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

struct error *spelling_suggest(struct error *err, const char *misspelt, const string_vec *names)
{
	size_t length = strlen(misspelt), furthest = MAX(length / 3, 2);
	AUTO_VEC u64_vec near = { 0 }; // Each is a distance, above an index.
	for (size_t i = 0; i < names->count; i++) {
		size_t distance = edit_distance(misspelt, names->items[i]);
		if (length > 2 && strcasestr(names->items[i], misspelt))
			distance = MIN(distance, furthest);
		if (distance <= furthest)
			vec_push(&near, (uint64_t)distance << 32 | i);
	}
	vec_sort(&near, compare_u64);
	AUTO_FREE char *list = NULL;
	size_t count = MIN(near.count, MAX_SUGGESTIONS);
	for (size_t i = 0; i < count; i++)
		text_append(&list, i + 1 < count ? ", " : " or ",
			    names->items[(uint32_t)near.items[i]]);
	return list ? error_hint(err, "Did you mean %s?", list) : err;
}
