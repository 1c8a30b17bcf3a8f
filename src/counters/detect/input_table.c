#include "counters/detect/input_table.h"

#include "base/csv.h"
#include "base/map.h"
#include "base/notice.h"
#include "base/text.h"

#include <ctype.h>
#include <math.h>

enum column_role { ROLE_RUN, ROLE_PROGRAM, ROLE_LABEL, ROLE_THREAD, ROLE_TIME, ROLE_NONE, ROLES };

// Every other column is an event's.
static const struct {
	const char *heading;
	enum column_role role;
	double unit_s; // For a time. 0 if the heading leaves it open.
} known_headings[] = {
	{ "run", ROLE_RUN },
	{ "run_id", ROLE_RUN },
	{ "trace", ROLE_RUN },
	{ "trace_id", ROLE_RUN },
	{ "program", ROLE_PROGRAM },
	{ "app", ROLE_PROGRAM },
	{ "application", ROLE_PROGRAM },
	{ "label", ROLE_LABEL },
	{ "class", ROLE_LABEL },
	{ "tid", ROLE_THREAD },
	{ "thread", ROLE_THREAD },
	{ "pid", ROLE_THREAD },
	{ "cpu", ROLE_THREAD },
	{ "time_s", ROLE_TIME, 1 },
	{ "time (s)", ROLE_TIME, 1 },
	{ "seconds", ROLE_TIME, 1 },
	{ "time_ms", ROLE_TIME, 1e-3 },
	{ "time (ms)", ROLE_TIME, 1e-3 },
	{ "time_us", ROLE_TIME, 1e-6 },
	{ "time_ns", ROLE_TIME, 1e-9 },
	{ "time", ROLE_TIME },
	{ "timestamp", ROLE_TIME },
	{ "interval", ROLE_TIME },
	{ "t", ROLE_TIME },
	{ "ts", ROLE_TIME },
	{ "elapsed", ROLE_TIME },
	{ "step", ROLE_NONE },
	{ "index", ROLE_NONE },
	{ "sample", ROLE_NONE },
	{ "row", ROLE_NONE },
	{ "id", ROLE_NONE },
	{ "#", ROLE_NONE },
	{ "date", ROLE_NONE },
	{ "datetime", ROLE_NONE },
	{ "Unnamed: 0", ROLE_NONE },
	{ "notes", ROLE_NONE },
	{ "comment", ROLE_NONE },
};

struct input_table {
	struct csv *csv;
	const char *name, *program;
	struct dataset *data;
	int columns[ROLES], event_columns[MOST_EVENTS], period_column; // -1 where there is none.
	double time_unit_s;
	bool has_bad_time;
	struct map runs, series; // From a hash of the cells that name one to its index, plus one.
};

static bool holds_words(const struct input_table *table, size_t column)
{
	double number;
	return isalpha((uint8_t)*csv_text(table->csv, column)) &&
	       error_discard(csv_number(table->csv, column, &number));
}

// Every column that has no role, and that holds no words in the first row, is an event's.
static struct error *learn_events(struct input_table *table, const bool *has_role)
{
	struct origin *origin = &table->data->origin;
	for (size_t column = 0; column < csv_width(table->csv); column++) {
		const char *heading = csv_heading(table->csv, column);
		if (has_role[column] || !*heading)
			continue;
		if (holds_words(table, column)) {
			notice("%s: passing over the column '%s', which holds words", table->name,
			       heading);
			continue;
		}
		struct error *err =
			origin_add(origin, heading, TRUST_UNAUDITED, (struct noise){ 0 });
		if (err)
			return err;
		table->event_columns[origin->events.count - 1] = (int)column;
	}
	return origin->events.count ? NULL : error_new("no column is an event's");
}

static struct error *find_listed_events(struct input_table *table)
{
	const struct origin *origin = &table->data->origin;
	table->period_column = csv_find(table->csv, origin->period_event);
	bool has_all = table->period_column >= 0;
	for (size_t i = 0; i < origin->events.count; i++) {
		table->event_columns[i] = csv_find(table->csv, origin->events.items[i]);
		has_all &= table->event_columns[i] >= 0;
	}
	return has_all ? NULL : error_new("its columns are not those that its first line lists");
}

static struct error *find_columns(struct input_table *table)
{
	AUTO_FREE bool *has_role = xcalloc(csv_width(table->csv), sizeof(bool));
	// Backwards, so that of two headings for one role the earlier in the list wins.
	for (size_t i = LENGTH(known_headings); i-- > 0;) {
		int column = csv_find(table->csv, known_headings[i].heading);
		if (column < 0)
			continue;
		has_role[column] = true;
		table->columns[known_headings[i].role] = column;
		if (known_headings[i].role == ROLE_TIME)
			table->time_unit_s = known_headings[i].unit_s ?: 1;
	}
	if (table->data->origin.period_event)
		return find_listed_events(table);
	return learn_events(table, has_role);
}

static const char *cell(const struct input_table *table, enum column_role role)
{
	return table->columns[role] < 0 ? "" : csv_text(table->csv, table->columns[role]);
}

static enum label label_of(const char *text)
{
	static const char *const healthy[] = { "0",	 "0.0",	   "false", "no",   "healthy",
					       "benign", "normal", "clean", "good", "ok" };
	if (TEXT_INDEX_ANY_CASE(text, healthy) >= 0)
		return LABEL_HEALTHY;
	return *text ? LABEL_ABNORMAL : LABEL_NONE;
}

static size_t find_series(struct input_table *table)
{
	uint64_t hash = 0;
	for (enum column_role role = ROLE_RUN; role <= ROLE_LABEL; role++)
		hash = hash_mix_text(hash, cell(table, role));
	uint64_t *run = map_at(&table->runs, hash);
	if (!*run) {
		const char *program =
			*cell(table, ROLE_PROGRAM) ? cell(table, ROLE_PROGRAM) : table->program;
		const char *suffix =
			*cell(table, ROLE_RUN) ? cell(table, ROLE_RUN) : cell(table, ROLE_PROGRAM);
		AUTO_FREE char *name = xasprintf("%s%s%s", table->name, *suffix ? ":" : "", suffix);
		*run = 1 + dataset_add_run(table->data, name, program,
					   label_of(cell(table, ROLE_LABEL)));
	}
	const char *thread = cell(table, ROLE_THREAD);
	return map_intern(&table->series, hash_mix_text(hash, thread), &table->data->series,
			  { *run - 1, strtoll(thread, NULL, 10) });
}

// A time only labels a window and tells the period, so the table is of use without it.
static double read_time_s(struct input_table *table)
{
	int column = table->columns[ROLE_TIME];
	double time = NAN;
	if (column < 0 || !error_discard(csv_number(table->csv, column, &time)))
		return time * table->time_unit_s;
	if (!table->has_bad_time)
		notice("%s, line %zu: passing over times that are not plain numbers, such as '%s'",
		       table->name, csv_line(table->csv), csv_text(table->csv, column));
	table->has_bad_time = true;
	return NAN;
}

static struct error *add_row(struct input_table *table)
{
	const struct origin *origin = &table->data->origin;
	double counts[MOST_EVENTS], span = NAN;
	struct error *err = NULL;
	if (table->period_column >= 0)
		err = csv_number(table->csv, table->period_column, &span);
	for (size_t i = 0; !err && i < origin->events.count; i++) {
		err = csv_number(table->csv, table->event_columns[i], &counts[i]);
		if (!err && origin->period_event)
			counts[i] = origin_scale_to_period(origin, counts[i], span);
	}
	if (err)
		return err;
	err = dataset_add_sample(table->data, find_series(table), read_time_s(table), counts);
	return err ? error_wrap(err, "%s, line %zu", table->name, csv_line(table->csv)) : NULL;
}

struct error *input_read_table(FILE *stream, const char *name, const char *program,
			       struct dataset *data)
{
	AUTO(csv_free) struct csv *csv = NULL;
	bool has_row = false;
	struct error *err = csv_open(stream, name, &csv) ?: csv_next(csv, &has_row);
	if (err || !has_row)
		return err;
	struct input_table table = { csv, name, program, data, .period_column = -1 };
	for (enum column_role role = 0; role < ROLES; role++)
		table.columns[role] = -1;
	err = find_columns(&table);
	if (err)
		return error_wrap(err, "cannot read %s", name);
	while (!err && has_row)
		err = add_row(&table) ?: csv_next(csv, &has_row);
	if (!data->origin.period_event)
		data->origin.period = dataset_usual_interval(data);
	map_free(&table.runs);
	map_free(&table.series);
	if (!err)
		return NULL;
	return error_hint(
		err,
		"The input is a file of 'detect collect', output of 'perf stat -I', or CSV with a column for each event.");
}
