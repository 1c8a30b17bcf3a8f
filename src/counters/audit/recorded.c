#include "counters/audit/recorded.h"

#include "base/map.h"
#include "base/text.h"

#include <math.h>
#include <strings.h>

enum { ABSENT = -1, MOST_COUNTS = 10000000, MOST_SERIES = 10000, MOST_LISTED = 12 };

struct recorded_run {
	double count, disturbances[DISTURBANCES];
};

// The runs of one event on one machine.
struct recorded_series {
	char *event, *machine;
	const struct true_count *truth;
	VEC(struct recorded_run) runs;
};

struct run_table {
	struct csv *csv;
	const struct recorded_request *request;
	int event, count, machine, disturbances[DISTURBANCES]; // Columns.
	VEC(int) filtered;
	VEC(struct recorded_series) series;
	struct map index; // From a hash of a series' names to its place, plus 1.
	size_t counts, wanted_rows;
	string_vec passed_over; // The first few cells for which --where left a row out.
};

static void table_clear(struct run_table *table)
{
	VEC_EACH(series, &table->series) {
		free(series->event);
		free(series->machine);
		vec_free(&series->runs);
	}
	vec_free(&table->series);
	vec_free(&table->filtered);
	strings_free(&table->passed_over);
	map_free(&table->index);
}

static struct error *with_headings(struct error *err, const struct csv *csv)
{
	AUTO_FREE char *list = NULL;
	for (size_t i = 0; i < MIN(csv_width(csv), (size_t)MOST_LISTED); i++)
		text_append(&list, ", ", csv_heading(csv, i));
	return error_hint(err, "Its columns are: %s%s", list,
			  csv_width(csv) > MOST_LISTED ? ", ..." : "");
}

static int find_usual(const struct csv *csv, const char *const *headings)
{
	int column = ABSENT;
	for (; column == ABSENT && *headings; headings++)
		column = csv_find(csv, *headings);
	return column;
}

// Leaves the column alone if no heading was chosen.
static struct error *find_chosen(const struct csv *csv, const char *heading, int *column)
{
	if (!heading)
		return NULL;
	*column = csv_find(csv, heading);
	if (*column == ABSENT)
		return with_headings(error_new("it has no column '%s'", heading), csv);
	return NULL;
}

#define NAMES(...) ((const char *const[]){ __VA_ARGS__, NULL })

static struct error *find_columns(struct run_table *table)
{
	const char *const *usual[DISTURBANCES] = {
		[BY_PAGE_FAULT] = NAMES("page-faults", "faults"),
		[BY_INTERRUPT] = NAMES("interrupts", "irqs", "irq-count"),
		[BY_SYSTEM_CALL] = NAMES("system-calls", "syscalls"),
	};
	const struct recorded_request *request = table->request;
	const struct csv *csv = table->csv;
	table->event = find_usual(csv, NAMES("event"));
	table->count = find_usual(csv, NAMES("count", "value"));
	table->machine = find_usual(csv, NAMES("machine", "host"));
	struct error *err = find_chosen(csv, request->machine_heading, &table->machine);
	for (int cause = 0; !err && cause < DISTURBANCES; cause++) {
		int *column = &table->disturbances[cause];
		*column = find_usual(csv, usual[cause]);
		err = find_chosen(csv, request->disturbance_headings[cause], column);
	}
	for (size_t i = 0; !err && i < request->filters.count; i++)
		err = find_chosen(csv, request->filters.items[i].heading,
				  vec_extend(&table->filtered, 1));
	return err;
}

static void pass_over(struct run_table *table, const char *cell)
{
	VEC_EACH(known, &table->passed_over)
		if (strcmp(*known, cell) == 0)
			return;
	if (table->passed_over.count < MOST_LISTED)
		vec_push(&table->passed_over, xstrdup(cell));
}

static bool row_is_wanted(struct run_table *table)
{
	for (size_t i = 0; i < table->filtered.count; i++) {
		const char *cell = csv_text(table->csv, table->filtered.items[i]);
		if (strcasecmp(cell, table->request->filters.items[i].text) != 0) {
			pass_over(table, cell);
			return false;
		}
	}
	table->wanted_rows++;
	return true;
}

static struct error *next_wanted_row(struct run_table *table, bool *has_row)
{
	struct error *err;
	while (!(err = csv_next(table->csv, has_row)) && *has_row)
		if (row_is_wanted(table))
			return NULL;
	if (err || table->wanted_rows || !table->passed_over.count)
		return err;
	AUTO_FREE char *cells = NULL;
	VEC_EACH(cell, &table->passed_over)
		text_append(&cells, ",", *cell);
	return error_hint(error_new("--where chose none of its rows"),
			  "It must match a whole cell, such as one of %s", cells);
}

static struct error *read_count(struct run_table *table, int column, double *out)
{
	*out = NAN;
	struct error *err = column == ABSENT ? NULL : csv_count(table->csv, column, out);
	if (!err && (*out < 0 || *out > 0x1p64))
		err = error_new("line %zu: %s cannot be a count", csv_line(table->csv),
				csv_text(table->csv, column));
	return err;
}

static struct error *check_size(struct run_table *table)
{
	if (++table->counts > MOST_COUNTS || table->series.count > MOST_SERIES)
		return error_hint(error_new("it is past the limit of %s counts and %s events",
					    COUNT(MOST_COUNTS), COUNT(MOST_SERIES)),
				  "Choose some of its rows with --where.");
	return NULL;
}

static struct recorded_series *series_for(struct run_table *table, const char *event,
					  const struct true_count *truth)
{
	const char *machine =
		table->machine == ABSENT ? NULL : csv_text(table->csv, table->machine);
	uint64_t hash = hash_mix(1, truth - table->request->truths.items);
	hash = hash_mix_text(hash_mix_text(hash, event), machine ?: "");
	size_t index = map_intern(&table->index, hash, &table->series,
				  { xstrdup(event), xstrdup(machine), truth });
	return &table->series.items[index];
}

static struct error *add_run(struct run_table *table, const char *event, int column,
			     const struct true_count *truth)
{
	struct recorded_run run;
	struct error *err = read_count(table, column, &run.count);
	for (int cause = 0; !err && cause < DISTURBANCES; cause++) {
		// An event would explain all of its own error.
		int other = table->disturbances[cause];
		err = read_count(table, other == column ? ABSENT : other, &run.disturbances[cause]);
	}
	if (err)
		return err;
	struct recorded_series *series = series_for(table, event, truth);
	if (!isnan(run.count))
		vec_push(&series->runs, run);
	return check_size(table);
}

static bool row_is_marked(const struct run_table *table, const char *name)
{
	for (size_t i = 0; i < csv_width(table->csv); i++)
		if (event_name_is_same(csv_text(table->csv, i), name))
			return true;
	return false;
}

static struct error *add_row(struct run_table *table, const struct true_count *truth)
{
	const struct csv *csv = table->csv;
	if (table->event != ABSENT && table->count != ABSENT) {
		if (!row_is_marked(table, truth->name))
			return NULL;
		return add_run(table, csv_text(csv, table->event), table->count, truth);
	}
	struct error *err = NULL;
	for (int column = 0; !err && column < (int)csv_width(csv); column++)
		if (event_name_is_same(csv_heading(csv, column), truth->name))
			err = add_run(table, csv_heading(csv, column), column, truth);
	return err;
}

// Each cause is fitted to what the ones before it leave unexplained.
static void fit_corrections(struct recorded_series *series, struct finding *finding)
{
	for (int cause = 0; cause < DISTURBANCES; cause++) {
		AUTO_VEC number_vec disturbances = { 0 }, counts = { 0 };
		VEC_EACH(run, &series->runs) {
			double count = run->count;
			for (int other = 0; other < DISTURBANCES; other++)
				if (other != cause && finding->corrections[other].is_kept)
					count -= finding->corrections[other].each *
						 run->disturbances[other];
			if (!isnan(count + run->disturbances[cause])) {
				vec_push(&disturbances, run->disturbances[cause]);
				vec_push(&counts, count);
			}
		}
		finding->corrections[cause] =
			correction_fit(disturbances.items, counts.items, counts.count);
	}
}

static void judge_series(struct recorded_series *series, finding_vec *findings)
{
	struct finding *finding =
		findings_add(findings, series->event, event_name_source(series->event));
	finding->machine = take(&series->machine);
	if (!series->runs.count) {
		finding->refusal = xstrdup("no run has a count of it");
		return;
	}
	AUTO_VEC number_vec counts = { 0 };
	VEC_EACH(run, &series->runs)
		vec_push(&counts, run->count);
	vec_push(&finding->answers, { .truth = series->truth->count,
				      .counts = distribution_of(counts.items, counts.count) });
	// A cause that is small beside another only shows once that one is known.
	for (int pass = 0; pass < DISTURBANCES; pass++)
		fit_corrections(series, finding);
}

static struct error *read_runs(struct run_table *table)
{
	const struct recorded_request *request = table->request;
	for (;;) {
		bool has_row;
		struct error *err = next_wanted_row(table, &has_row);
		for (size_t i = 0; !err && has_row && i < request->truths.count; i++)
			err = add_row(table, &request->truths.items[i]);
		if (err || !has_row)
			return err;
	}
}

static struct error *check_has_runs(const struct run_table *table, const struct true_count *truth)
{
	VEC_EACH(series, &table->series)
		if (series->truth == truth)
			return NULL;
	const char *where = table->filtered.count ? " in the rows that --where chose" : "";
	return with_headings(error_new("it has no runs of '%s'%s", truth->name, where), table->csv);
}

static struct error *audit_runs(struct run_table *table, finding_vec *findings)
{
	struct error *err = read_runs(table);
	for (size_t i = 0; !err && i < table->request->truths.count; i++)
		err = check_has_runs(table, &table->request->truths.items[i]);
	if (err)
		return err;
	VEC_EACH(series, &table->series)
		judge_series(series, findings);
	return NULL;
}

// Rows hold either the count since the last sample, or the count so far.
static void turn_totals_into_steps(number_vec *counts, double period)
{
	for (size_t i = 0; i < counts->count - 1; i++)
		if (counts->items[i] < (double)(i + 1) * period ||
		    counts->items[i + 1] < counts->items[i])
			return;
	for (size_t i = counts->count - 1; counts->count > 2 && i > 0; i--)
		counts->items[i] -= counts->items[i - 1];
}

static struct error *judge_samples(number_vec *steps, double period, struct measured_skid *out)
{
	turn_totals_into_steps(steps, period);
	double total = 0;
	bool starts_afresh = true;
	VEC_EACH(step, steps) {
		total += *step;
		starts_afresh &= *step >= period || step == vec_last(steps);
	}
	if (total < (double)(steps->count - 1) * period || total < period) {
		struct error *err = error_new(
			"its samples are %.0f apart on average, which is less than the period",
			total / (double)steps->count);
		return error_hint(err,
				  "Check --period, and name the sampled event's column with -e.");
	}
	// What was left when the program ended is no sample.
	double last = *vec_last(steps);
	bool crosses_period = floor(total / period) > floor((total - last) / period);
	if (starts_afresh ? last < period : !crosses_period)
		steps->count--;
	*out = skid_of(steps, total, period, starts_afresh);
	return NULL;
}

static struct error *read_samples(struct run_table *table, int column, number_vec *counts)
{
	for (;;) {
		bool has_row;
		struct error *err = next_wanted_row(table, &has_row);
		if (err || !has_row)
			return err;
		err = read_count(table, column, vec_extend(counts, 1)) ?: check_size(table);
		if (err)
			return err;
		if (isnan(*vec_last(counts)))
			return error_new("line %zu: the sample has no count", csv_line(table->csv));
	}
}

static struct error *audit_samples(struct run_table *table, finding_vec *findings)
{
	const struct csv *csv = table->csv;
	// A first column without a heading numbers the rows.
	int column = csv_width(csv) > 1 && !*csv_heading(csv, 0) ? 1 : 0;
	AUTO_VEC number_vec steps = { 0 };
	struct error *err = find_chosen(csv, table->request->sampled_heading, &column);
	if (!err)
		err = read_samples(table, column, &steps);
	if (err)
		return err;
	if (!steps.count)
		return error_new("it holds no samples");
	const char *event = csv_heading(csv, column);
	struct finding *finding = findings_add(findings, event, event_name_source(event));
	return judge_samples(&steps, table->request->period, &finding->skids[PLAIN]);
}

struct error *recorded_audit(struct csv *csv, const struct recorded_request *request,
			     finding_vec *findings)
{
	CLEANUP(table_clear) struct run_table table = { csv, request };
	struct error *err = find_columns(&table);
	if (err)
		return err;
	return request->period ? audit_samples(&table, findings) : audit_runs(&table, findings);
}
