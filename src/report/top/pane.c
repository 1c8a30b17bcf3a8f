#include "report/top/pane.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <wchar.h>

enum { WRAP_INDENT = 12 };

typedef VEC(char) char_vec;

void pane_free(struct pane *pane)
{
	VEC_EACH(line, &pane->lines)
		free(line->text);
	vec_free(&pane->lines);
}

// Moves as much of the text to `out` as fits, and returns the columns that it fills. A byte that
// the locale cannot show becomes \xNN.
static int move_text(const char **text, int columns, char_vec *out)
{
	int used = 0;
	while (**text) {
		wchar_t character;
		char escape[sizeof("\\xff")];
		size_t length = mbrtowc(&character, *text, MB_CUR_MAX, &(mbstate_t){ 0 });
		int width = length <= MB_CUR_MAX ? wcwidth(character) : -1;
		bool is_escaped = width < 0;
		if (is_escaped)
			length = width = sprintf(escape, "\\x%02x", (unsigned char)**text);
		if (width > columns - used)
			break;
		memcpy(vec_extend(out, length), is_escaped ? escape : *text, length);
		*text += is_escaped ? 1 : length;
		used += width;
	}
	return used;
}

int pane_columns(const char *text)
{
	AUTO_VEC char_vec unwanted = { 0 };
	return move_text(&text, INT_MAX, &unwanted);
}

char *pane_fit(const char *text, int columns)
{
	AUTO_VEC char_vec kept = { 0 };
	bool is_cut = columns > 0 && pane_columns(text) > columns;
	int used = move_text(&text, columns - is_cut, &kept);
	vec_push(&kept, '\0');
	return xasprintf("%s%-*s", kept.items, MAX(columns - used, 0), is_cut ? "~" : "");
}

void pane_add(struct pane *pane, enum style style, const char *format, ...)
{
	char text[8192];
	FORMAT_INTO(text, format);
	AUTO_FREE char *printable = text_printable(text);
	vec_push(&pane->lines, { pane_fit(printable, pane->width), style });
}

void pane_add_wrapped(struct pane *pane, const char *text)
{
	AUTO_FREE char *copy = xstrdup(text);
	for (char *lines = copy; lines && *lines;) {
		const char *rest = strsep(&lines, "\n");
		int indent = 0;
		do {
			AUTO_VEC char_vec part = { 0 };
			if (!move_text(&rest, pane->width - indent, &part) && *rest)
				break; // Not even one character fits.
			vec_push(&part, '\0');
			char *space = *rest && *rest != ' ' ? strrchr(part.items, ' ') : NULL;
			// Only a word that was moved as it is can be given back.
			if (space && space > part.items + part.count / 2 && !strchr(space, '\\')) {
				rest -= strlen(space);
				*space = '\0';
			}
			pane_add(pane, STYLE_PLAIN, "%*s%s", indent, "", part.items);
			rest += strspn(rest, " ");
			indent = MIN(WRAP_INDENT, pane->width / 4);
		} while (*rest);
	}
}
