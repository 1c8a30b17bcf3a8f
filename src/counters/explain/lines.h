// The lines of a text file as people save and paste it. Any line ending will do. Byte order marks
// and a terminal's colours are dropped, and Unicode's spaces become plain ones.
#pragma once
#include "base/error.h"
#include "base/vec.h"

#include <stdio.h>

enum { LONGEST_LINE = 1 << 20, LARGEST_UTF16 = 256 << 20 };

struct lines {
	FILE *file; // Borrowed, as is the name.
	const char *name;
	size_t number;
	bool is_unterminated; // The file ends within this line.
	bool is_held, follows_return;
	VEC(char) text;
};

#define AUTO_LINES CLEANUP(lines_free)

// "-" is standard input, and UTF-16 is decoded. The file is the caller's to close.
MUST_CHECK struct error *lines_open_file(const char *path, FILE **out);
const char *lines_name_of(const char *path); // For messages.

// *line is NULL at the end, and is otherwise valid until the next call.
MUST_CHECK struct error *lines_next(struct lines *lines, const char **line);
void lines_hold(struct lines *lines); // The next call gives the same line again.
// Puts the file's name and the current line's number before the message. Accepts NULL.
MUST_CHECK struct error *lines_locate(const struct lines *lines, struct error *err);
void lines_free(struct lines *lines);

char *lines_trim(char *text); // In place, at both ends.
