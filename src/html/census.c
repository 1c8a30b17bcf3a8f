#include "html/census.h"

#include "base/text.h"
#include "report/culprits.h"
#include "report/waiters.h"
#include "report/words.h"

#define REFUSED UINT32_MAX // In place of a culprit, by the filter.

// What is kept while one store is read. Maps lead to an index, plus 1.
struct reading {
	struct census *census;
	struct namer *namer;
	struct store *store;
	uint32_t number;
	skimmed_vec skimmed;
	size_t visited;
	struct map run_of_id, culprit_of_kind, row_of_id, at_fault;
	struct error *failure;
};

static void reading_free(struct reading *reading)
{
	error_free(reading->failure);
	store_close(reading->store);
	vec_free(&reading->skimmed);
	map_free(&reading->run_of_id);
	map_free(&reading->culprit_of_kind);
	map_free(&reading->row_of_id);
	map_free(&reading->at_fault);
}

static uint32_t run_number(struct reading *reading, int64_t id, const char *host,
			   const char *program)
{
	uint64_t *known = map_at(&reading->run_of_id, id);
	if (!*known) {
		vec_push(&reading->census->runs,
			 { reading->number, xstrdup(host), xstrdup(text_base_name(program)) });
		*known = reading->census->runs.count;
	}
	return *known - 1;
}

static void add_run(const struct stored_run *run, void *reading)
{
	run_number(reading, run->id, run->host, run->program);
}

static uint32_t type_number(struct census *census, const char *name, bool is_backlog)
{
	uint64_t *known = map_at(&census->type_of_name, hash_mix_text(is_backlog, name ?: ""));
	if (!*known) {
		vec_push(&census->types, { name && *name ? xstrdup(name) : NULL, is_backlog });
		*known = census->types.count;
	}
	return *known - 1;
}

static void add_latency(int64_t run, const char *name, struct latency_bucket bucket, void *context)
{
	struct census *census = context;
	uint32_t type = type_number(census, name, false);
	histogram_add(&census->types.items[type].histogram, bucket);
}

static void add_threshold(int64_t run, const char *name, int64_t threshold_ns, void *context)
{
	struct census *census = context;
	uint32_t type = type_number(census, name, false);
	census->types.items[type].threshold_ns = threshold_ns;
}

static uint32_t culprit_number(struct reading *reading, struct incident incident)
{
	// Where the machine was at fault, the stack shows only where the unit happened to be.
	if (incident.cause == CAUSE_PREEMPTED || incident.cause == CAUSE_STOPPED)
		incident.culprit = NO_FRAME;
	AUTO_FREE char *heading = words_cause(&incident), *function = culprit_key(&incident);
	// A name is the same in every build. Without one, the nearest named caller counts too.
	bool has_name = function && incident.tree.frames.items[incident.culprit].name;
	const char *rest = !has_name			     ? heading
			   : incident.cause == CAUSE_BLOCKED ? incident.blocked_in
							     : NULL;
	struct census *census = reading->census;
	uint64_t key = hash_mix_text(hash_mix_text(hash_mix(1, incident.cause), function ?: ""),
				     rest ?: "");
	uint64_t *known = map_at(&census->culprit_of_key, key);
	if (!*known) {
		vec_push(&census->culprits, { take(&heading), incident.cause });
		*known = census->culprits.count;
	}
	return *known - 1;
}

// Decoding evidence is slow, so one incident speaks for all of its kind, also to the filter.
static uint32_t admitted_culprit(struct reading *reading, const struct incident *row,
				 uint64_t culprit_hash)
{
	uint64_t kind = hash_mix(hash_mix(culprit_hash, row->run), row->cause);
	uint64_t *known =
		map_at(&reading->culprit_of_kind, hash_mix_text(kind, row->blocked_in ?: ""));
	if (*known)
		return *known - 1;
	AUTO(incident_free) struct incident *whole = NULL;
	reading->failure = store_find_incident(reading->store, row->id, &whole);
	if (whole)
		namer_fill_in(reading->namer, &whole->tree);
	struct filter by_culprit = { .culprits = reading->census->filter->culprits };
	uint32_t culprit = whole && filter_admits(&by_culprit, whole, NULL)
				   ? culprit_number(reading, *whole)
				   : REFUSED;
	*known = (uint64_t)culprit + 1;
	return culprit;
}

static void add_row(struct incident **incident, void *context)
{
	struct reading *reading = context;
	struct census *census = reading->census;
	if (reading->failure || reading->visited == reading->skimmed.count)
		return;
	struct incident *it = *incident;
	struct skimmed skimmed = reading->skimmed.items[reading->visited++];
	it->is_backlog = skimmed.is_backlog;
	uint32_t run = run_number(reading, it->run, "", "");
	struct filter by_columns = *census->filter;
	by_columns.culprits.count = 0;
	uint32_t culprit = filter_admits(&by_columns, it, census->runs.items[run].host)
				   ? admitted_culprit(reading, it, skimmed.culprit_hash)
				   : REFUSED;
	if (culprit == REFUSED) {
		census->filtered_out++;
		return;
	}
	vec_push(&census->rows, { it->id, it->time_ns, it->elapsed_ns, it->threshold_ns, .run = run,
				  type_number(census, it->type, it->is_backlog), culprit, it->cause,
				  it->finished });
	*map_at(&reading->row_of_id, it->id) = census->rows.count;
}

// One whose holder was filtered out stands for itself.
static void place_waiters(struct reading *reading)
{
	struct census_row *rows = reading->census->rows.items;
	MAP_EACH(pair, &reading->at_fault) {
		uint64_t waiter = map_get(&reading->row_of_id, pair->key),
			 holder = map_get(&reading->row_of_id, pair->value);
		if (waiter && holder) {
			rows[waiter - 1].waits_for = rows[holder - 1].id;
			rows[waiter - 1].culprit = rows[holder - 1].culprit;
		}
	}
}

struct error *census_add_store(struct census *census, const char *path, uint32_t number,
			       struct namer *namer)
{
	__attribute__((cleanup(reading_free))) struct reading reading = { census, namer,
									  .number = number };
	struct error *err = store_open_to_read(path, &reading.store);
	err = err ?: store_add_totals(reading.store, &census->totals);
	err = err ?: store_each_run(reading.store, add_run, &reading);
	err = err ?: store_each_latency(reading.store, add_latency, census);
	err = err ?: store_each_threshold(reading.store, add_threshold, census);
	if (err)
		return err;
	// The skim reads the most, so it reports any damage. The incidents before that are saved.
	err = store_skim(reading.store, &reading.skimmed);
	error_discard(waiters_find(reading.store, &reading.at_fault));
	error_discard(store_each_incident(reading.store, false, add_row, &reading));
	place_waiters(&reading);
	return err ?: take(&reading.failure);
}

void census_free(struct census *census)
{
	VEC_EACH(run, &census->runs) {
		free(run->host);
		free(run->program);
	}
	VEC_EACH(type, &census->types)
		free(type->name);
	VEC_EACH(culprit, &census->culprits)
		free(culprit->heading);
	vec_free(&census->runs);
	vec_free(&census->types);
	vec_free(&census->culprits);
	vec_free(&census->rows);
	map_free(&census->type_of_name);
	map_free(&census->culprit_of_key);
}
