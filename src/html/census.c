#include "html/census.h"

#include "base/text.h"
#include "report/waiters.h"
#include "report/words.h"
#include "store/skim.h"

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

// Decoding evidence is slow, so one incident speaks for all of its kind.
static uint32_t culprit_number(struct reading *reading, const struct incident *incident,
			       uint64_t culprit_hash)
{
	struct census *census = reading->census;
	uint64_t kind = hash_mix(hash_mix(culprit_hash, incident->run), incident->cause);
	uint64_t *known =
		map_at(&reading->culprit_of_kind, hash_mix_text(kind, incident->blocked_in ?: ""));
	if (*known)
		return *known - 1;
	AUTO(incident_free) struct incident *whole = NULL;
	// Where the machine was at fault, the stack shows only where the unit happened to be.
	if (incident->cause != CAUSE_PREEMPTED && incident->cause != CAUSE_STOPPED)
		reading->failure = store_find_incident(reading->store, incident->id, &whole);
	if (whole)
		namer_fill_in(reading->namer, &whole->tree);
	AUTO_FREE char *heading = words_cause(whole ?: incident);
	uint64_t *same = map_at(&census->culprit_of_heading, text_hash(0, heading));
	if (!*same) {
		vec_push(&census->culprits, { take(&heading), incident->cause });
		*same = census->culprits.count;
	}
	*known = *same;
	return *known - 1;
}

static void add_row(struct incident **incident, void *context)
{
	struct reading *reading = context;
	if (reading->failure || reading->visited == reading->skimmed.count)
		return;
	const struct incident *it = *incident;
	struct skimmed skimmed = reading->skimmed.items[reading->visited++];
	int64_t waits_for = (int64_t)map_get(&reading->at_fault, it->id);
	vec_push(&reading->census->rows,
		 { it->id, it->time_ns, it->elapsed_ns, it->threshold_ns, waits_for,
		   run_number(reading, it->run, "", ""),
		   type_number(reading->census, it->type, skimmed.is_backlog),
		   waits_for ? 0 : culprit_number(reading, it, skimmed.culprit_hash), it->cause,
		   it->finished });
	*map_at(&reading->row_of_id, it->id) = reading->census->rows.count;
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
	err = err ?: waiters_find(reading.store, &reading.at_fault);
	err = err ?: store_skim(reading.store, &reading.skimmed);
	err = err ?: store_each_incident(reading.store, false, add_row, &reading);
	if (err || reading.failure) {
		error_free(err ? reading.failure : NULL);
		return err ?: reading.failure;
	}
	MAP_EACH(pair, &reading.at_fault) {
		uint64_t waiter = map_get(&reading.row_of_id, pair->key),
			 holder = map_get(&reading.row_of_id, pair->value);
		if (waiter && holder)
			census->rows.items[waiter - 1].culprit =
				census->rows.items[holder - 1].culprit;
	}
	return NULL;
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
	map_free(&census->culprit_of_heading);
}
