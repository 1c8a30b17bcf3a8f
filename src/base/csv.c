#include "base/csv.h"

#include "base/number.h"
#include "base/text.h"
#include "base/utf16.h"
#include "base/vec.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>

enum {
	CHUNK = 1 << 18, // The dialect is judged from the first.
	ROW_LIMIT = 1 << 20,
	SNIFFED_ROWS = 200,
};

struct row {
	VEC(char) text;
	u32_vec starts;
	size_t line;
};

struct csv {
	FILE *stream;
	char *name;
	char chunk[CHUNK];
	size_t size, position, line;
	bool is_sniffing;      // Guessing the dialect, from the first chunk alone.
	struct error *failure; // Of reading.
	char separator;
	char decimal_mark; // Or 0, if no number has shown it.
	struct row header, row;
};

static void read_chunk(struct csv *csv)
{
	csv->position = 0;
	csv->size = fread(csv->chunk, 1, CHUNK, csv->stream);
	if (ferror(csv->stream) && !csv->failure)
		csv->failure = error_os(errno, "cannot read %s", csv->name);
}

static int peek(struct csv *csv)
{
	if (csv->position == csv->size && !csv->is_sniffing && !csv->failure)
		read_chunk(csv);
	return csv->position < csv->size ? (uint8_t)csv->chunk[csv->position] : EOF;
}

static bool skip(struct csv *csv, int wanted)
{
	bool is_there = peek(csv) == wanted;
	csv->position += is_there;
	return is_there;
}

// Every line ending becomes \n.
static int next_byte(struct csv *csv)
{
	int byte = peek(csv);
	csv->position += byte != EOF;
	if (byte == '\r') {
		skip(csv, '\n');
		byte = '\n';
	}
	csv->line += byte == '\n';
	return byte;
}

static const char *cell(const struct row *row, size_t column)
{
	return column < row->starts.count ? row->text.items + row->starts.items[column] : "";
}

static size_t blank_length(const char *text, size_t length, bool at_end)
{
	// A byte order mark turns up inside files that were joined.
	static const char *const blanks[] = { " ", "\t", "\n", "\x1a", "\u00a0", "\ufeff" };
	if (!length || isalnum((uint8_t)text[at_end ? length - 1 : 0]))
		return 0;
	for (size_t i = 0; i < LENGTH(blanks); i++) {
		size_t size = strlen(blanks[i]);
		if (size <= length &&
		    memcmp(text + (at_end ? length - size : 0), blanks[i], size) == 0)
			return size;
	}
	return 0;
}

// Trims the text from `start` on, and says where it then starts.
static size_t trim(struct row *row, size_t start)
{
	for (size_t blank = 1; blank;) {
		blank = blank_length(row->text.items + start, row->text.count - start, false);
		start += blank;
	}
	for (size_t blank = 1; blank;) {
		blank = blank_length(row->text.items + start, row->text.count - start, true);
		row->text.count -= blank;
	}
	return start;
}

// Reads a cell, and what ends it.
static struct error *read_cell(struct csv *csv, struct row *row, int *ending)
{
	size_t start = row->text.count;
	bool is_quoted = false, may_open_quote = true;
	vec_extend(&row->text, 0);
	for (;;) {
		int byte = *ending = next_byte(csv);
		if (byte == EOF && is_quoted && !csv->is_sniffing)
			return error_new("%s, line %zu: a quote is never closed", csv->name,
					 row->line);
		if (byte == EOF || (!is_quoted && (byte == '\n' || byte == csv->separator)))
			break;
		if (byte == '\0')
			return error_hint(error_new("%s " NOT_TEXT, csv->name),
					  "Save it as CSV, in UTF-8.");
		if (row->text.count >= ROW_LIMIT)
			break;
		if (byte == '"' && is_quoted && !skip(csv, '"')) {
			is_quoted = false;
		} else if (byte == '"' && !is_quoted && may_open_quote) {
			may_open_quote = false;
			is_quoted = trim(row, start) == row->text.count;
			if (!is_quoted)
				vec_push(&row->text, '"');
		} else {
			vec_push(&row->text, (char)byte);
		}
	}
	if (row->text.count >= ROW_LIMIT)
		return error_new("%s, line %zu: the row is longer than the limit of 1 MiB",
				 csv->name, row->line);
	vec_push(&row->starts, (uint32_t)trim(row, start));
	vec_push(&row->text, '\0');
	return NULL;
}

static size_t filled_cells(const struct row *row)
{
	size_t filled = 0;
	for (size_t i = 0; i < row->starts.count; i++)
		filled += *cell(row, i) != '\0';
	return filled;
}

// Leaves the row without cells at the end of the file.
static struct error *read_row(struct csv *csv, struct row *row)
{
	do {
		row->text.count = row->starts.count = 0;
		row->line = csv->line;
		if (peek(csv) == EOF)
			break;
		for (int ending = (uint8_t)csv->separator; ending == csv->separator;) {
			struct error *err = read_cell(csv, row, &ending);
			if (err)
				return err;
		}
		// "# of runs" may head a column, so a comment must also be too short for a row.
	} while (!filled_cells(row) || text_starts_with(cell(row, 0), "```") ||
		 (*cell(row, 0) == '#' && filled_cells(row) < MAX(csv->header.starts.count, 2)));
	return take(&csv->failure);
}

static void rewind_chunk(struct csv *csv)
{
	csv->position = 0;
	csv->line = 1;
}

static bool sniff_row(struct csv *csv)
{
	return !error_discard(read_row(csv, &csv->row)) && csv->row.starts.count;
}

// The commonest width of a row under the current separator, and how many rows have it.
static size_t usual_width(struct csv *csv, size_t *rows)
{
	size_t widths[SNIFFED_ROWS], count = 0, usual = 1;
	for (rewind_chunk(csv); count < SNIFFED_ROWS && sniff_row(csv);)
		widths[count++] = csv->row.starts.count;
	*rows = 0;
	for (size_t i = 0; i < count; i++) {
		size_t same = 0;
		for (size_t j = 0; j < count; j++)
			same += widths[j] == widths[i];
		if (same > *rows || (same == *rows && widths[i] > usual)) {
			*rows = same;
			usual = widths[i];
		}
	}
	return usual;
}

// The comma comes last, since it also turns up inside the cells of the others.
static size_t choose_separator(struct csv *csv)
{
	size_t best_rows = 0, best_width = 1, rows;
	char best = ',';
	for (const char *candidate = "\t;|,"; *candidate; candidate++) {
		csv->separator = *candidate;
		size_t width = usual_width(csv, &rows);
		if (width > 1 && rows > best_rows) {
			best = *candidate;
			best_rows = rows;
			best_width = width;
		}
	}
	csv->separator = best;
	return best_width;
}

static size_t numeric_cells(const struct row *row)
{
	size_t count = 0;
	double number;
	for (size_t i = 0; i < row->starts.count; i++)
		count += number_parse(cell(row, i), '.', &number) ||
			 number_parse(cell(row, i), ',', &number);
	return count;
}

static bool means_missing(const char *text)
{
	static const char *const words[] = {
		"",
		"-",
		"?",
		"NA",
		"N/A",
		"#N/A",
		"NaN",
		"null",
		"none",
		"<not counted>",
		"<not supported>",
	};
	return TEXT_INDEX_ANY_CASE(text, words) >= 0;
}

// The line of the fullest row above the numbers, or 0.
static size_t find_header(struct csv *csv, size_t width)
{
	size_t line = 0, most = 0;
	rewind_chunk(csv);
	for (size_t i = 0; i < SNIFFED_ROWS && sniff_row(csv); i++) {
		size_t filled = filled_cells(&csv->row), numeric = numeric_cells(&csv->row);
		if (numeric && (2 * most > width || (numeric == filled && 2 * filled > width)))
			break;
		// In a table of one column, a title is as full as the header.
		bool is_better = width == 1 ? !means_missing(cell(&csv->row, 0)) : filled > most;
		if (is_better && (!numeric || filled == width)) {
			most = filled;
			line = csv->row.line;
		}
	}
	return line;
}

static void find_decimal_mark(struct csv *csv)
{
	size_t points = 0, commas = 0;
	double number;
	while (sniff_row(csv)) {
		for (size_t i = 0; i < csv->row.starts.count; i++) {
			bool point = number_parse(cell(&csv->row, i), '.', &number);
			bool comma = number_parse(cell(&csv->row, i), ',', &number);
			points += point && !comma;
			commas += comma && !point;
		}
	}
	csv->decimal_mark = (char)(points && !commas ? '.' : commas && !points ? ',' : 0);
}

static struct error *read_header(struct csv *csv, size_t line)
{
	struct row *header = &csv->header;
	struct error *err;
	rewind_chunk(csv);
	do
		err = read_row(csv, &csv->row);
	while (!err && csv->row.starts.count && csv->row.line < line);
	if (err)
		return err;
	if (!csv->row.starts.count)
		return error_new("%s is empty", csv->name);
	if (!line)
		return error_hint(error_new("%s has no header", csv->name),
				  "Put a row above the numbers that names each column.");
	*header = csv->row;
	csv->row = (struct row){ 0 };
	while (!*cell(header, header->starts.count - 1))
		header->starts.count--;
	return NULL;
}

struct error *csv_open(FILE *stream, const char *name, struct csv **out)
{
	AUTO(csv_free) struct csv *csv = xcalloc(1, sizeof(*csv));
	csv->stream = stream;
	csv->name = xstrdup(name);
	read_chunk(csv);
	if (csv->failure)
		return take(&csv->failure);
	if (peek(csv) == '{')
		return error_new("%s is JSON, not a table", name);
	csv->is_sniffing = true;
	size_t header_line = find_header(csv, choose_separator(csv));
	rewind_chunk(csv);
	find_decimal_mark(csv);
	csv->is_sniffing = false;
	struct error *err = read_header(csv, header_line);
	if (!err)
		*out = take(&csv);
	return err;
}

void csv_free(struct csv *csv)
{
	if (!csv)
		return;
	vec_free(&csv->header.text);
	vec_free(&csv->header.starts);
	vec_free(&csv->row.text);
	vec_free(&csv->row.starts);
	error_free(csv->failure);
	free(csv->name);
	free(csv);
}

size_t csv_width(const struct csv *csv)
{
	return csv->header.starts.count;
}

const char *csv_heading(const struct csv *csv, size_t column)
{
	return cell(&csv->header, column);
}

static int folded(char c)
{
	return c == ' ' || c == '_' ? '-' : tolower((uint8_t)c);
}

int csv_find(const struct csv *csv, const char *heading)
{
	for (size_t column = 0; column < csv_width(csv); column++) {
		const char *a = csv_heading(csv, column), *b = heading;
		for (; *a && folded(*a) == folded(*b); a++)
			b++;
		if (!*a && !*b)
			return (int)column;
	}
	return -1;
}

static bool repeats_header(const struct csv *csv)
{
	for (size_t i = 0; i < csv_width(csv); i++)
		if (strcmp(csv_text(csv, i), csv_heading(csv, i)) != 0)
			return false;
	return true;
}

struct error *csv_next(struct csv *csv, bool *has_row)
{
	do {
		struct error *err = read_row(csv, &csv->row);
		if (err)
			return err;
	} while (repeats_header(csv));
	for (size_t i = csv_width(csv); i < csv->row.starts.count; i++)
		if (*csv_text(csv, i))
			return error_hint(
				error_new("%s, line %zu: there are %zu cells under %zu headings",
					  csv->name, csv->row.line, csv->row.starts.count,
					  csv_width(csv)),
				"A cell that holds a '%c' must be quoted.", csv->separator);
	*has_row = csv->row.starts.count > 0;
	return NULL;
}

size_t csv_line(const struct csv *csv)
{
	return csv->row.line;
}

const char *csv_text(const struct csv *csv, size_t column)
{
	return cell(&csv->row, column);
}

static struct error *read_number(const struct csv *csv, size_t column, bool is_whole, double *out)
{
	const char *text = csv_text(csv, column);
	double by_point = NAN, by_comma = NAN;
	bool point = number_parse(text, '.', &by_point);
	bool comma = (!point || strpbrk(text, ".,")) && number_parse(text, ',', &by_comma);
	if (point != comma)
		*out = point ? by_point : by_comma;
	else if (!point && means_missing(text))
		*out = NAN;
	else if (!point)
		return error_new("%s, line %zu: '%.40s' under '%.40s' is not a number", csv->name,
				 csv->row.line, text, csv_heading(csv, column));
	else if (csv->decimal_mark)
		*out = csv->decimal_mark == '.' ? by_point : by_comma;
	else if (is_whole)
		*out = fabs(by_point) > fabs(by_comma) ? by_point : by_comma;
	else if (csv->separator == ',' && strchr(text, '.'))
		*out = by_point;
	else
		return error_hint(
			error_new("%s, line %zu: '%s' could be %g or %g", csv->name, csv->row.line,
				  text, by_point, by_comma),
			"Save the file without separators of thousands, and with more or fewer than three decimals.");
	return NULL;
}

struct error *csv_number(const struct csv *csv, size_t column, double *out)
{
	return read_number(csv, column, false, out);
}

struct error *csv_count(const struct csv *csv, size_t column, double *out)
{
	return read_number(csv, column, true, out);
}
