// Tables of numbers under a header, as people really save them: in UTF-8, with any line ending;
// split by commas, semicolons, tabs or bars; with quotes, title rows, comments, empty rows, decimal
// commas and separators of thousands. Memory does not grow with the file.
#pragma once
#include "base/error.h"

#include <stdio.h>

struct csv;
// Reads as far as the header. The stream stays the caller's; messages call it `name`.
MUST_CHECK struct error *csv_open(FILE *stream, const char *name, struct csv **out);
void csv_free(struct csv *csv); // Accepts NULL.
DEFINE_AUTO(struct csv *, csv_free)

size_t csv_width(const struct csv *csv);
const char *csv_heading(const struct csv *csv, size_t column);
// The first column with this heading, whatever its case, or -1. Space, - and _ are alike.
int csv_find(const struct csv *csv, const char *heading);

// Moves to the next row that holds something, and is no repeat of the header.
MUST_CHECK struct error *csv_next(struct csv *csv, bool *has_row);
size_t csv_line(const struct csv *csv); // On which the row starts.
// Unquoted and trimmed, and valid until the next row. A short row is filled up with "".
const char *csv_text(const struct csv *csv, size_t column);
// NAN for a cell that is empty or says "NA", "<not counted>" or the like. Whether 1,234 is above a
// thousand is decided by the file's other numbers; if they do not tell, that is an error.
MUST_CHECK struct error *csv_number(const struct csv *csv, size_t column, double *out);
// The same, for a column that should hold whole numbers, where 1,234 needs no other evidence.
MUST_CHECK struct error *csv_count(const struct csv *csv, size_t column, double *out);
