// Lines of text that fit a terminal's width, in the locale's own characters.
#pragma once
#include "base/vec.h"

enum style { STYLE_PLAIN, STYLE_TITLE, STYLE_HEADING, STYLE_ALARM, STYLE_CHOSEN, STYLE_FAINT };

struct sheet_line {
	char *text; // Exactly as wide as the sheet.
	enum style style;
};

struct sheet {
	int width;
	VEC(struct sheet_line) lines;
};

void sheet_free(struct sheet *sheet);
#define AUTO_SHEET CLEANUP(sheet_free)

// One line, which ends in ~ if it had to be cut.
void sheet_add(struct sheet *sheet, enum style style, const char *format, ...) PRINTF(3);
// As many lines as the text needs.
void sheet_add_wrapped(struct sheet *sheet, const char *text);

// Padded or cut to so many columns. The result is the caller's.
char *sheet_fit(const char *text, int columns);
int sheet_columns(const char *text);
