// Incidents for a page: the sums of all, a row for very many, and the evidence of some.
#include "report/html/census.h"
#include "report/html/parts.h"
#include "report/text/inventory.h"
#include "report/words.h"

#include <inttypes.h>

enum {
	MOST_ROWS = 200000,
	MOST_CULPRITS_WITH_EVIDENCE = 300,
	SLOWEST_OF_CULPRIT = 3,
	LATEST_WITH_EVIDENCE = 100,
	MOST_WITH_EVIDENCE = 1000,
};

struct culprit_sum {
	uint64_t count, waiters, chosen;
	double total_ns;
	struct map hosts; // From the number of a host's first run, to its incidents.
	bool gets_evidence;
};

struct selection {
	const struct census *census;
	struct culprit_sum *sums;     // For each culprit.
	bool *has_row, *has_evidence; // For each incident.
};

static void selection_free(struct selection *selection)
{
	for (size_t i = 0; i < selection->census->culprits.count; i++)
		map_free(&selection->sums[i].hosts);
	free(selection->sums);
	free(selection->has_row);
	free(selection->has_evidence);
}

static void add_up(struct selection *selection)
{
	const struct census *census = selection->census;
	AUTO_MAP struct map run_of_host = { 0 };
	VEC_EACH(row, &census->rows) {
		struct culprit_sum *sum = &selection->sums[row->culprit];
		sum->waiters += row->waits_for != 0;
		if (row->waits_for)
			continue;
		sum->count++;
		sum->total_ns += (double)row->elapsed_ns;
		const struct census_run *origin = &census->runs.items[row->run];
		uint64_t *run = map_at(&run_of_host,
				       hash_mix_text(hash_mix(1, origin->store), origin->host));
		*run = *run ?: row->run + 1;
		++*map_at(&sum->hosts, *run - 1);
	}
}

struct ranked {
	double key;
	size_t index;
};

typedef VEC(struct ranked) ranking;

static int greatest_first(const void *left, const void *right)
{
	const struct ranked *a = left, *b = right;
	return COMPARE(b->key, a->key) ?: COMPARE(a->index, b->index);
}

static void choose_culprits(struct selection *selection)
{
	AUTO_VEC ranking costliest = { 0 };
	for (size_t i = 0; i < selection->census->culprits.count; i++)
		vec_push(&costliest, { selection->sums[i].total_ns, i });
	vec_sort(&costliest, greatest_first);
	for (size_t i = 0; i < MIN(costliest.count, MOST_CULPRITS_WITH_EVIDENCE); i++)
		selection->sums[costliest.items[i].index].gets_evidence = true;
}

// Evidence goes to the slowest of each costly culprit, then to the latest, then to the slowest.
static void choose_incidents(struct selection *selection)
{
	const struct census *census = selection->census;
	AUTO_VEC ranking slowest = { 0 }, latest = { 0 };
	VEC_EACH(row, &census->rows) {
		vec_push(&slowest, { (double)row->elapsed_ns, row - census->rows.items });
		vec_push(&latest, { (double)row->time_ns, row - census->rows.items });
	}
	vec_sort(&slowest, greatest_first);
	vec_sort(&latest, greatest_first);
	size_t with_evidence = 0;
	VEC_EACH(next, &slowest) {
		const struct census_row *row = &census->rows.items[next->index];
		struct culprit_sum *sum = &selection->sums[row->culprit];
		uint64_t place = row->waits_for ? SLOWEST_OF_CULPRIT : sum->chosen++;
		selection->has_row[next->index] = place == 0 || next - slowest.items < MOST_ROWS;
		selection->has_evidence[next->index] =
			sum->gets_evidence && place < SLOWEST_OF_CULPRIT;
		with_evidence += selection->has_evidence[next->index];
	}
	for (size_t i = 0; i < LATEST_WITH_EVIDENCE + slowest.count; i++) {
		bool takes_latest = i < LATEST_WITH_EVIDENCE;
		if (with_evidence == MIN(MOST_WITH_EVIDENCE, slowest.count))
			break;
		size_t index = takes_latest ? latest.items[i].index
					    : slowest.items[i - LATEST_WITH_EVIDENCE].index;
		with_evidence += !selection->has_evidence[index];
		selection->has_evidence[index] = true;
	}
}

static json_t *culprits_json(const struct selection *selection)
{
	json_t *culprits = json_array();
	VEC_EACH(culprit, &selection->census->culprits) {
		const struct culprit_sum *sum =
			&selection->sums[culprit - selection->census->culprits.items];
		json_t *hosts = json_array();
		MAP_EACH(host, &sum->hosts)
			json_array_append_new(hosts, json_pack("[II]", (json_int_t)host->key,
							       (json_int_t)host->value));
		json_array_append_new(
			culprits,
			json_pack("{so ss sI sI sf so}", "heading", json_text(culprit->heading),
				  "cause", cause_name(culprit->cause), "count",
				  (json_int_t)sum->count, "waiters", (json_int_t)sum->waiters,
				  "total_ms", sum->total_ns / NS_PER_MS, "hosts", hosts));
	}
	return culprits;
}

static json_t *summary_json(const struct selection *selection, const struct inputs *inputs)
{
	const struct census *census = selection->census;
	json_t *runs = json_array(), *types = json_array();
	VEC_EACH(run, &census->runs)
		json_array_append_new(runs, json_pack("{so so so}", "store",
						      json_text(inputs->stores.items[run->store]),
						      "host", json_text(run->host), "program",
						      json_text(run->program)));
	VEC_EACH(type, &census->types)
		json_array_append_new(types,
				      json_pack("{so sb so so}", "name", json_text(type->name),
						"is_backlog", type->is_backlog, "threshold",
						json_ms(type->threshold_ns ?: -1), "histogram",
						histogram_json(&type->histogram)));
	return json_pack("{sI sI sI sf sf sf so so so}", "filtered_out",
			 (json_int_t)census->filtered_out, "skipped",
			 (json_int_t)inputs->skipped.count, "count", (json_int_t)census->rows.count,
			 "units", (double)census->totals.units, "unstored",
			 (double)census->totals.unstored, "expired", (double)census->totals.expired,
			 "runs", runs, "types", types, "culprits", culprits_json(selection));
}

// Jansson would take several times as long, and as much memory.
static void put_rows(const struct selection *selection, FILE *part)
{
	const char *before = "";
	fputc('[', part);
	VEC_EACH(row, &selection->census->rows) {
		size_t index = row - selection->census->rows.items;
		if (!selection->has_row[index] && !selection->has_evidence[index])
			continue;
		fprintf(part,
			"%s[%" PRId64 ",%" PRId64 ",%.6g,%.6g,%u,%u,%u,\"%s\",%d,%" PRId64 "]",
			before, row->id, row->time_ns / NS_PER_MS,
			(double)row->elapsed_ns / NS_PER_MS, (double)row->threshold_ns / NS_PER_MS,
			row->run, row->type, row->culprit, cause_name(row->cause), row->finished,
			row->waits_for);
		before = ",";
	}
	fputs("]\n", part);
}

// Two lines: which incident it is and its sentences, then what --format=json says of it.
static void put_evidence(struct report *report, const struct census_row *row,
			 struct incident **incident)
{
	namer_fill_in(&report->namer, &(*incident)->tree);
	AUTO_FREE char *overrun = words_overrun(*incident), *cause = words_cause(*incident);
	page_put_line(report->out, json_pack("[iIoo]", (int)row->run, (json_int_t)row->id,
					     json_text(overrun), json_text(cause)));
	report->waits_for = row->waits_for;
	json_format.add(report, incident);
}

// Stores are opened again one at a time, as there may be thousands. An incident that has expired
// since the census keeps just its row.
static void put_all_evidence(const struct selection *selection, struct inputs *inputs,
			     struct report *report)
{
	const struct census *census = selection->census;
	AUTO(store_close) struct store *store = NULL;
	VEC_EACH(row, &census->rows) {
		if (!selection->has_evidence[row - census->rows.items])
			continue;
		uint32_t number = census->runs.items[row->run].store;
		if (number != report->store_number)
			store_close(take(&store));
		report->store_number = number;
		const char *path = inputs->stores.items[number];
		AUTO(incident_free) struct incident *incident = NULL;
		struct error *err = store ? NULL : store_open_to_read(path, &store);
		inputs_skip(inputs, path, err ?: store_find_incident(store, row->id, &incident));
		if (incident)
			put_evidence(report, row, &incident);
	}
}

void page_add_incidents(struct page *page, struct inputs *inputs, const struct filter *filter,
			struct namer *namer)
{
	CLEANUP(census_free) struct census census = { filter };
	for (uint32_t i = 0; i < inputs->stores.count; i++) {
		const char *path = inputs->stores.items[i];
		inputs_skip(inputs, path, census_add_store(&census, path, i, namer));
	}
	if (census.filtered_out && !census.rows.count)
		inventory_print(inputs, namer->debug_dir, stderr);
	CLEANUP(selection_free)
	struct selection selection = {
		&census,
		xcalloc(census.culprits.count, sizeof(struct culprit_sum)),
		xcalloc(census.rows.count, sizeof(bool)),
		xcalloc(census.rows.count, sizeof(bool)),
	};
	add_up(&selection);
	choose_culprits(&selection);
	choose_incidents(&selection);
	struct report report = { .out = page_start_part(page, "incidents"), .namer = *namer };
	page_put_line(report.out, summary_json(&selection, inputs));
	put_rows(&selection, report.out);
	put_all_evidence(&selection, inputs, &report);
	*namer = report.namer;
}
