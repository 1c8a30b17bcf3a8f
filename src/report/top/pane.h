// Lines of text that fit a terminal's width, in the locale's own characters.
#pragma once
#include "base/vec.h"

enum style { STYLE_PLAIN, STYLE_TITLE, STYLE_HEADING, STYLE_ALARM, STYLE_CHOSEN, STYLE_FAINT };

struct pane_line {
	char *text; // Exactly as wide as the pane.
	enum style style;
};

struct pane {
	int width;
	VEC(struct pane_line) lines;
};

void pane_free(struct pane *pane);
#define AUTO_PANE CLEANUP(pane_free)

// One line, which ends in ~ if it had to be cut.
void pane_add(struct pane *pane, enum style style, const char *format, ...) PRINTF(3);
// As many lines as the text needs.
void pane_add_wrapped(struct pane *pane, const char *text);

// Padded or cut to so many columns. The result is the caller's.
char *pane_fit(const char *text, int columns);
int pane_columns(const char *text);
