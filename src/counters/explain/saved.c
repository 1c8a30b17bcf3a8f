#include "counters/explain/saved.h"

#include "base/map.h"
#include "base/notice.h"
#include "base/text.h"
#include "counters/explain/facts.h"
#include "counters/explain/figure.h"
#include "counters/explain/hybrid.h"
#include "counters/explain/row.h"

#include <ctype.h>
#include <math.h>

#define HEADING "Performance counter stats for "

// Recent versions print these shares in place of the top-down events.
static const char *const top_down_metrics[] = { "tma_retiring", "tma_bad_speculation",
						"tma_frontend_bound", "tma_backend_bound" };

struct block_reader {
	struct lines *lines;
	struct count_block *block;
	bool has_heading, is_from_perf, is_system_wide, is_complete;
	char decimal_mark;
	char margin[64];    // What stood before the heading: a log's time, or a comment's mark.
	uint64_t first_row; // A hash of its part and event.
	struct map repeats; // From such a hash to how often it has come.
	struct map places;  // From an event and which repeat it is to its index, plus one.
	u32_vec parts;	    // How many rows each count is the sum of.
	double top_down[2][LENGTH(top_down_metrics)]; // For big cores or all, and for small ones.
	bool is_on_small_cores;
};

static bool read_row(const char *line, struct saved_row *row)
{
	return row_from_json(line, row) || row_from_separated(line, row) ||
	       row_from_text(line, row);
}

// A spreadsheet's "#REF!" is no comment, but a count to complain of.
static bool read_uncommented_row(const char *line, struct saved_row *row)
{
	if (line[0] != '#' && read_row(line, row))
		return true;
	return (line[0] != '#' || isupper((uint8_t)line[1])) && row_from_miscounted(line, row);
}

static bool is_from_perf(const struct saved_row *row)
{
	return row->is_surely_from_perf || facts_use_event(row->event) ||
	       (event_name_source(row->event) == SOURCE_SOFTWARE && !strchr(row->event, ':'));
}

bool saved_recognises(const char *line)
{
	struct saved_row row;
	return strstr(line, HEADING) ||
	       (read_row(line + strspn(line, " \t"), &row) && is_from_perf(&row) &&
		(!row.unit[0] || row_is_unit(row.unit)));
}

// Nanoseconds for each of the row's unit, or 0 if it is no time.
static double time_scale(const struct saved_row *row, const struct figure *figure)
{
	if (strcmp(row->unit, "msec") == 0 || strcmp(row->unit, "ms") == 0)
		return NS_PER_MS;
	if (strcmp(row->unit, "usec") == 0 || strcmp(row->unit, "us") == 0)
		return NS_PER_US;
	if (strcmp(row->unit, "ns") == 0)
		return 1;
	if (!text_starts_with(row->event, "task-clock") &&
	    !text_starts_with(row->event, "cpu-clock"))
		return 0;
	// With no unit, old versions give milliseconds with a fraction, and new ones nanoseconds.
	// In JSON, even those come with a fraction, of zero.
	bool is_padded = row->form == ROW_JSON && figure->value == floor(figure->value);
	return figure->has_fraction && !is_padded ? NS_PER_MS : 1;
}

static struct error *ambiguous(const struct saved_row *row, const char *why)
{
	return error_hint(
		error_new("the number %s for %s is ambiguous: %s", row->value, row->event, why),
		"Write it without thousands marks, or save the output of 'LC_ALL=C perf stat'.");
}

static struct error *read_value(struct block_reader *reader, const struct saved_row *row,
				struct count *count)
{
	struct figure figure = { NAN };
	if (!row_is_absent(row->value)) {
		figure = figure_read(row->value);
		if (isnan(figure.value))
			return error_new("the count of %s, '%s', is not a number", row->event,
					 row->value);
	}
	double scale = time_scale(row, &figure);
	// perf gives a fraction only to what has a unit, so 37.706 events are 37706.
	bool is_whole = scale == 1 || (!scale && !row->unit[0]);
	if (figure.is_ambiguous && (!is_whole || row->form != ROW_TEXT)) {
		if (!reader->decimal_mark)
			return ambiguous(row, "its mark may part thousands or begin a fraction");
		if (figure.decimal_mark != reader->decimal_mark)
			figure = (struct figure){ figure.value / 1000 };
	}
	if (is_whole && row->form == ROW_TEXT && figure.has_fraction &&
	    !strpbrk(row->value, "eE") && event_name_source(row->event) == SOURCE_HARDWARE &&
	    facts_use_event(row->event))
		return ambiguous(row, "a count is whole, and these are not thousands");
	if (figure.decimal_mark && reader->decimal_mark &&
	    figure.decimal_mark != reader->decimal_mark)
		return ambiguous(row, "the numbers before it are in another notation");
	if (figure.decimal_mark)
		reader->decimal_mark = figure.decimal_mark;

	count->is_time = scale > 0;
	count->value = count->is_time ? round(figure.value * scale) : figure.value;
	count->running_share = isnan(count->value) ? 0 : fmax(row->running_share, 0);
	if (strcmp(row->value, "<not supported>") == 0)
		count->state = COUNT_UNSUPPORTED;
	else if (isnan(count->value))
		count->state = COUNT_NEVER_RAN;
	else
		count->state = count->running_share < 1 ? COUNT_SCALED : COUNT_WHOLE;
	// perf's figure is the error of the mean.
	unsigned runs = reader->block->runs;
	count->deviation = runs > 1 ? row->mean_error * count->value * sqrt(runs) : NAN;
	return NULL;
}

// A thread that never ran is "not counted", and adds nothing.
static void add_part(struct count *sum, uint32_t *parts, const struct count *part)
{
	if (*parts && isnan(part->value))
		return;
	sum->is_time = part->is_time;
	sum->value = *parts ? sum->value + part->value : part->value;
	sum->deviation = *parts ? hypot(sum->deviation, part->deviation) : part->deviation;
	sum->running_share = (sum->running_share * *parts + part->running_share) / (*parts + 1);
	if (!*parts || part->state == COUNT_SCALED)
		sum->state = part->state;
	*parts += !isnan(part->value);
}

static struct error *add_row(struct block_reader *reader, const struct saved_row *row,
			     uint64_t hash)
{
	struct count_block *block = reader->block;
	if (!block->counts.count) {
		reader->first_row = hash;
		block->interval_end_s = row->time_s;
	}
	if (!isnan(row->mean_error) && block->runs == 1)
		block->runs = 0;
	reader->is_system_wide |=
		text_starts_with(row->part, "CPU") || row_is_group_of_cpus(row->part);
	struct count part = { 0 };
	struct error *err = read_value(reader, row, &part);
	if (err)
		return err;
	uint64_t repeat = ++*map_at(&reader->repeats, hash);
	uint64_t *place = map_at(&reader->places, hash_mix_text(repeat << 32, row->event));
	if (!*place) {
		if (block->counts.count == MOST_EVENTS_IN_BLOCK)
			return error_new("a block has more than %d events", MOST_EVENTS_IN_BLOCK);
		count_block_add(block, row->event, event_name_source(row->event), NAN);
		vec_push(&reader->parts, 0);
		*place = block->counts.count;
	}
	add_part(&block->counts.items[*place - 1], &reader->parts.items[*place - 1], &part);
	return NULL;
}

static void forget_block(struct block_reader *reader)
{
	map_free(&reader->repeats);
	map_free(&reader->places);
	vec_free(&reader->parts);
	*reader = (struct block_reader){ reader->lines, reader->block };
}

// What looked like rows may have been the program's own output.
static void drop_unless_from_perf(struct block_reader *reader)
{
	if (reader->is_from_perf)
		return;
	count_block_clear(reader->block);
	forget_block(reader);
}

// Says whether there was a block to end. If so, the current line is the next one's.
static bool end_before_line(struct block_reader *reader)
{
	drop_unless_from_perf(reader);
	reader->is_complete = reader->is_from_perf;
	if (reader->is_complete)
		lines_hold(reader->lines);
	return reader->is_complete;
}

static void read_heading(struct block_reader *reader, const char *title)
{
	AUTO_FREE char *copy = xstrdup(title);
	char *end = strrchr(copy, '\''), *runs = strrchr(end ?: copy, '(');
	unsigned long count = runs ? strtoul(runs + 1, NULL, 10) : 1;
	reader->block->runs = count >= 1 && count <= UINT32_MAX ? (unsigned)count : 1;
	if (end && end > copy)
		end[copy[0] != '\''] = '\0';
	reader->block->title = xstrdup(copy + (copy[0] == '\''));
	reader->is_system_wide =
		text_starts_with(title, "'system wide'") || text_starts_with(title, "'CPU(s) ");
	reader->has_heading = reader->is_from_perf = true;
}

static void read_top_down_metric(struct block_reader *reader, const char *line)
{
	if (strstr(line, "(cpu_atom)") || strstr(line, "(cpu_core)"))
		reader->is_on_small_cores = strstr(line, "(cpu_atom)") != NULL;
	const char *comment = strchr(line, '#');
	char number[16], name[32];
	if (!comment || sscanf(comment, "# %15[0-9.,] %% %31s", number, name) != 2)
		return;
	int metric = TEXT_INDEX(name, top_down_metrics);
	if (metric >= 0)
		reader->top_down[reader->is_on_small_cores][metric] +=
			fmax(figure_fraction(number), 0);
}

static void add_top_down_metrics(struct block_reader *reader)
{
	struct count_block *block = reader->block;
	double small_share = 0;
	VEC_EACH(count, &block->counts) {
		if (strstr(count->event, "topdown-"))
			return;
		if (text_starts_with(count->event, "cpu_atom/"))
			small_share = fmax(small_share, count->running_share);
	}
	const double *shares = reader->top_down[small_share > 0.5 && !reader->is_system_wide];
	double sum = shares[0] + shares[1] + shares[2] + shares[3];
	for (size_t i = 0; sum >= 90 && i < LENGTH(top_down_metrics); i++)
		count_block_add(block, top_down_metrics[i], SOURCE_HARDWARE,
				round(1000 * shares[i] / sum) / 10);
}

static struct error *cut_short(void)
{
	return error_hint(error_new("this row is cut short or damaged"),
			  "Remove it, or save the output of perf stat again.");
}

static struct error *take_row(struct block_reader *reader, const struct saved_row *row)
{
	const struct count_block *block = reader->block;
	uint64_t hash = hash_mix_text(hash_mix_text(0, row->part), row->event);
	bool has_no_time = isnan(row->time_s) && isnan(block->interval_end_s);
	// Without a heading or a time, only its first row's return shows where a block ends.
	bool is_next = has_no_time ? !reader->has_heading && hash == reader->first_row
				   : row->time_s != block->interval_end_s;
	if (block->counts.count && is_next && end_before_line(reader))
		return NULL;
	if (reader->lines->is_unterminated && reader->is_from_perf &&
	    !(row->form == ROW_TEXT ? is_from_perf(row) : row->is_surely_from_perf))
		return cut_short();
	reader->is_from_perf |= is_from_perf(row);
	struct error *err = add_row(reader, row, hash);
	if (reader->is_from_perf)
		return err;
	error_free(err); // It may be the program's own line.
	return NULL;
}

static bool is_damaged_row(const struct block_reader *reader, const char *line)
{
	if (line[0] == '{')
		return strstr(line, "\"counter-value\"") &&
		       (strstr(line, "\"event\"") || !strchr(line, '}'));
	if (!isdigit((uint8_t)line[0]) && !(line[0] == '-' && isdigit((uint8_t)line[1])))
		return false;
	// An interval's time also stands before a line that has only a metric.
	bool is_remark = strchr(line, '#') && !isnan(reader->block->interval_end_s);
	bool is_of_table = strstr(line, " (+") || strstr(line, " (-");
	return reader->is_from_perf && !is_remark && !is_of_table &&
	       (reader->has_heading || reader->lines->is_unterminated);
}

static void note_margin(struct block_reader *reader, const char *line, const char *heading)
{
	size_t length = heading - line;
	while (length && isblank((uint8_t)line[length - 1]))
		length--;
	if (length < sizeof(reader->margin))
		memcpy(reader->margin, line, length);
}

// Only its digits may differ from line to line.
static const char *skip_margin(const char *margin, const char *line)
{
	const char *rest = line += strspn(line, " \t>");
	for (; *margin; margin++, rest++)
		if (*rest != *margin && !(isdigit((uint8_t)*rest) && isdigit((uint8_t)*margin)))
			return line;
	return rest + strspn(rest, " \t");
}

static struct error *take_line(struct block_reader *reader, const char *whole_line)
{
	const char *line = skip_margin(reader->margin, whole_line);
	const char *heading = strstr(line, HEADING), *seconds = strstr(line, " seconds ");
	struct saved_row row;
	if (heading || text_starts_with(line, "# started on")) {
		if (!end_before_line(reader) && heading) {
			note_margin(reader, line, heading);
			read_heading(reader, heading + strlen(HEADING));
		}
	} else if (seconds && isdigit((uint8_t)line[0])) {
		drop_unless_from_perf(reader);
		if (reader->is_from_perf && strstr(seconds, "elapsed")) {
			AUTO_FREE char *number = xasprintf("%.*s", (int)strcspn(line, " "), line);
			reader->block->elapsed_s = figure_fraction(number);
			reader->is_complete = true;
		}
	} else if (read_uncommented_row(line, &row)) {
		struct error *err = take_row(reader, &row);
		if (!reader->is_complete)
			read_top_down_metric(reader, line);
		return err;
	} else if (is_damaged_row(reader, line)) {
		return cut_short();
	} else if (*line) {
		drop_unless_from_perf(reader);
		read_top_down_metric(reader, line);
	}
	return NULL;
}

static struct error *finish_block(struct block_reader *reader)
{
	drop_unless_from_perf(reader);
	struct count_block *block = reader->block;
	if (reader->has_heading && !block->counts.count)
		return error_hint(error_new("the block for %s has no counts", block->title),
				  "It is cut short, or was made with --metric-only or --null.");
	if (reader->has_heading && isnan(block->elapsed_s))
		notice("%s: the block for %s lacks its closing line, so it may be cut short",
		       reader->lines->name, block->title);
	if (block->counts.count)
		add_top_down_metrics(reader);
	hybrid_add_totals(block, reader->is_system_wide);
	return NULL;
}

struct error *saved_next_block(struct lines *lines, struct count_block *block)
{
	count_block_clear(block);
	struct block_reader reader = { lines, block };
	struct error *err = NULL;
	while (!err && !reader.is_complete) {
		const char *line;
		err = lines_next(lines, &line);
		if (!line)
			break;
		err = lines_locate(lines, take_line(&reader, line));
	}
	if (!err)
		err = lines_locate(lines, finish_block(&reader));
	forget_block(&reader);
	return err;
}
