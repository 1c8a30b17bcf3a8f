// Incidents for a page: the sums of all, a row for very many, and the evidence of some.
#include "report/html/histogram.h"
#include "report/html/parts.h"
#include "report/input/problems.h"
#include "report/report.h"
#include "report/words.h"

#include <inttypes.h>

enum {
	MOST_ROWS = 200000,
	MOST_PROBLEMS_WITH_EVIDENCE = 300,
	SLOWEST_OF_PROBLEM = 3,
	LATEST_WITH_EVIDENCE = 100,
	MOST_WITH_EVIDENCE = 1000,
};

struct type_plot {
	int64_t threshold_ns; // The latest run's, or 0.
	struct histogram histogram;
};

typedef VEC(struct type_plot) plot_vec; // The report's state. It grows to match the types.

// Valid until the next call.
static struct type_plot *plot_of(const struct report *report, const char *name, bool is_backlog)
{
	plot_vec *plots = report->state;
	uint32_t type = problems_type_number(report->problems, name, is_backlog);
	vec_extend(plots, report->problems->types.count - plots->count);
	return &plots->items[type];
}

static void add_latency(int64_t run, const char *name, struct latency_bucket bucket, void *report)
{
	histogram_add(&plot_of(report, name, false)->histogram, bucket);
}

static void add_threshold(int64_t run, const char *name, int64_t threshold_ns, void *report)
{
	plot_of(report, name, false)->threshold_ns = threshold_ns;
}

static void read_plots(struct report *report)
{
	struct inputs *inputs = report->inputs;
	for (uint32_t i = 0; i < inputs->stores.count; i++) {
		struct store *store;
		struct error *err = inputs_open_store(inputs, i, &store);
		if (!err)
			err = store_each_latency(store, add_latency, report);
		inputs_skip(inputs, inputs->stores.items[i],
			    err ?: store_each_threshold(store, add_threshold, report));
	}
}

struct ranked_row {
	int64_t key;
	struct incident_row *row;
};

typedef VEC(struct ranked_row) ranking;

static int greatest_first(const void *left, const void *right)
{
	const struct ranked_row *a = left, *b = right;
	return COMPARE(b->key, a->key) ?: COMPARE(a->row, b->row);
}

static size_t want(struct incident_row *row) // Returns how many more that makes.
{
	bool is_new = !row->is_wanted;
	row->is_wanted = true;
	return is_new;
}

// Evidence goes to the slowest of each costly problem, then to the latest, then to the slowest.
// Returns whether each incident gets a row.
static bool *choose_incidents(struct problems *problems)
{
	bool *is_listed = xcalloc(problems->rows.count, sizeof(*is_listed));
	size_t wanted = 0;
	VEC_EACH(problem, &problems->all) {
		is_listed[problem->slowest[0] - problems->rows.items] = true;
		if (problem - problems->all.items < MOST_PROBLEMS_WITH_EVIDENCE)
			for (size_t i = 0; i < MIN(problem->count, SLOWEST_OF_PROBLEM); i++)
				wanted += want(problem->slowest[i]);
	}
	AUTO_VEC ranking ranked = { 0 };
	VEC_EACH(row, &problems->rows)
		vec_push(&ranked, { row->time_ns, row });
	vec_sort(&ranked, greatest_first);
	for (size_t i = 0; i < MIN(ranked.count, LATEST_WITH_EVIDENCE); i++)
		wanted += want(ranked.items[i].row);
	VEC_EACH(next, &ranked)
		next->key = next->row->elapsed_ns;
	vec_sort(&ranked, greatest_first);
	for (size_t i = 0; i < MIN(ranked.count, MOST_ROWS); i++) {
		is_listed[ranked.items[i].row - problems->rows.items] = true;
		if (wanted < MOST_WITH_EVIDENCE)
			wanted += want(ranked.items[i].row);
	}
	return is_listed;
}

static json_t *problem_json(const struct problem *problem)
{
	json_t *hosts = json_array();
	MAP_EACH(host, &problem->hosts)
		json_array_append_new(
			hosts, json_pack("[II]", (json_int_t)host->key, (json_int_t)host->value));
	uint64_t waiting = 0;
	VEC_EACH(waiters, &problem->waiters)
		waiting += waiters->count;
	enum cause cause = problem->leader->cause;
	return json_pack("{so ss sb sI sI sf so}", "heading", json_text(problem->leader->heading),
			 "cause", cause_name(cause), "is_excused", cause_is_excused(cause), "count",
			 (json_int_t)problem->count, "waiters", (json_int_t)waiting, "total_ms",
			 problem->total_ns / NS_PER_MS, "hosts", hosts);
}

static json_t *summary_json(const struct report *report, const struct problems *problems)
{
	json_t *hosts = json_array(), *runs = json_array(), *types = json_array(),
	       *all = json_array();
	for (uint32_t i = 0; i < report->hosts.all.count; i++) {
		AUTO_FREE char *label = hosts_label(&report->hosts, i);
		json_array_append_new(hosts, json_text(label));
	}
	VEC_EACH(run, &report->hosts.runs)
		json_array_append_new(runs,
				      json_pack("{so si so}", "store", json_text(run->store),
						"host", (int)run->host_number, "program",
						json_text(text_base_name(run->program ?: ""))));
	VEC_EACH(type, &problems->types) {
		const struct type_plot *plot = plot_of(report, type->name, type->is_backlog);
		json_array_append_new(types,
				      json_pack("{so sb so so}", "name", json_text(type->name),
						"is_backlog", type->is_backlog, "threshold",
						json_ms(plot->threshold_ns ?: -1), "histogram",
						histogram_json(&plot->histogram)));
	}
	VEC_EACH(problem, &problems->all)
		json_array_append_new(all, problem_json(problem));
	const struct store_totals *totals = &report->totals;
	return json_pack("{sI sI sI sf sf sf so so so so}", "filtered_out",
			 (json_int_t)report->filtered_out, "skipped",
			 (json_int_t)report->inputs->skipped.count, "count",
			 (json_int_t)problems->rows.count, "units", (double)totals->units,
			 "unstored", (double)totals->unstored, "expired", (double)totals->expired,
			 "hosts", hosts, "runs", runs, "types", types, "problems", all);
}

// Jansson would take several times as long, and as much memory.
static void put_rows(const struct report *report, struct problems *problems)
{
	AUTO_FREE bool *is_listed = choose_incidents(problems);
	const char *before = "";
	fputc('[', report->out);
	VEC_EACH(row, &problems->rows) {
		if (!is_listed[row - problems->rows.items] && !row->is_wanted)
			continue;
		fprintf(report->out,
			"%s[%" PRId64 ",%" PRId64 ",%.6g,%.6g,%u,%u,%u,\"%s\",%d,%" PRId64 "]",
			before, row->id, row->time_ns / NS_PER_MS,
			(double)row->elapsed_ns / NS_PER_MS, (double)row->threshold_ns / NS_PER_MS,
			row->run_number, row->type, problems_rank_of(problems, &report->hosts, row),
			cause_name(problems->groups.items[row->group].cause), row->finished,
			row->waits_for);
		before = ",";
	}
	fputs("]\n", report->out);
}

// Two lines: which incident it is and its sentences, then what --format=json says of it.
static void put_evidence(struct report *report, const struct incident_row *row,
			 struct incident **incident)
{
	AUTO_FREE char *overrun = words_overrun(*incident), *cause = words_cause(*incident);
	json_print_new(json_pack("[iIoo]", (int)row->run_number, (json_int_t)row->id,
				 json_text(overrun), json_text(cause)),
		       report->out);
	report->waits_for = row->waits_for;
	json_format.add(report, incident);
}

static void print_problems(struct report *report, struct problems *problems)
{
	json_print_new(summary_json(report, problems), report->out);
	put_rows(report, problems);
	problems_load(problems, report, put_evidence);
}

void page_add_incidents(struct page *page, struct report *report, const struct filter *filter)
{
	static const struct format format = { .start = read_plots,
					      .print_problems = print_problems,
					      .needs_only_culprits = true };
	AUTO_VEC plot_vec plots = { 0 };
	report->out = page_start_part(page, "incidents");
	report->state = &plots;
	report_write_incidents(report, filter, &format);
	report->state = NULL;
}
