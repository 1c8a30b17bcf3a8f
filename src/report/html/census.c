#include "report/html/census.h"

#include "base/text.h"
#include "report/input/culprits.h"
#include "report/input/waiters.h"
#include "report/words.h"

#define REFUSED UINT32_MAX // In place of a culprit, by the filter.

// What is kept while one store is read. Maps lead to an index, plus 1.
struct census_pass {
	struct census *census;
	struct namer *namer;
	struct store *store;
	uint32_t number;
	skimmed_vec skimmed;
	size_t visited;
	struct map run_of_id, culprit_of_kind, row_of_id, at_fault;
	struct error *failure;
};

static void pass_free(struct census_pass *pass)
{
	error_free(pass->failure);
	store_close(pass->store);
	vec_free(&pass->skimmed);
	map_free(&pass->run_of_id);
	map_free(&pass->culprit_of_kind);
	map_free(&pass->row_of_id);
	map_free(&pass->at_fault);
}

static uint32_t run_number(struct census_pass *pass, int64_t id, const char *host,
			   const char *program)
{
	uint64_t *known = map_at(&pass->run_of_id, id);
	if (!*known) {
		vec_push(&pass->census->runs,
			 { pass->number, xstrdup(host), xstrdup(text_base_name(program)) });
		*known = pass->census->runs.count;
	}
	return *known - 1;
}

static void add_run(const struct stored_run *run, void *pass)
{
	run_number(pass, run->id, run->host, run->program);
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

// A name is the same in every build. Without one, the nearest named caller counts too.
static uint64_t culprit_hash(const struct incident *incident, const char *heading)
{
	AUTO_FREE char *key = cause_is_excused(incident->cause) ? NULL : culprit_key(incident);
	uint64_t hash = hash_mix_text(hash_mix(1, incident->cause), key ?: "");
	if (!key || !incident->tree.frames.items[incident->culprit].name)
		return hash_mix_text(hash, heading);
	bool has_call = incident->cause == CAUSE_BLOCKED && incident->blocked_in;
	return hash_mix_text(hash, has_call ? incident->blocked_in : "");
}

static uint32_t culprit_number(struct census *census, const struct incident *incident)
{
	AUTO_FREE char *heading = words_heading(incident);
	uint64_t *known = map_at(&census->culprit_of_key, culprit_hash(incident, heading));
	if (!*known) {
		vec_push(&census->culprits, { take(&heading), incident->cause });
		*known = census->culprits.count;
	}
	return *known - 1;
}

// Decoding evidence is slow, so one incident speaks for all of its kind, also to the filter.
static uint32_t admitted_culprit(struct census_pass *pass, const struct incident *row,
				 uint64_t skimmed_hash)
{
	uint64_t kind = hash_mix(hash_mix(skimmed_hash, row->run), row->cause);
	uint64_t *known =
		map_at(&pass->culprit_of_kind, hash_mix_text(kind, row->blocked_in ?: ""));
	if (*known)
		return *known - 1;
	AUTO(incident_free) struct incident *whole = NULL;
	pass->failure = store_find_incident(pass->store, row->id, &whole);
	if (whole)
		namer_fill_in(pass->namer, &whole->tree);
	struct filter by_culprit = { .culprits = pass->census->filter->culprits };
	uint32_t culprit = whole && filter_admits(&by_culprit, whole, NULL)
				   ? culprit_number(pass->census, whole)
				   : REFUSED;
	*known = (uint64_t)culprit + 1;
	return culprit;
}

static void add_row(struct incident **incident, void *context)
{
	struct census_pass *pass = context;
	struct census *census = pass->census;
	if (pass->failure || pass->visited == pass->skimmed.count)
		return;
	struct incident *it = *incident;
	struct skimmed skimmed = pass->skimmed.items[pass->visited++];
	it->is_backlog = skimmed.is_backlog;
	uint32_t run = run_number(pass, it->run, "", "");
	struct filter by_columns = *census->filter;
	by_columns.culprits.count = 0;
	uint32_t culprit = filter_admits(&by_columns, it, census->runs.items[run].host)
				   ? admitted_culprit(pass, it, skimmed.culprit_hash)
				   : REFUSED;
	if (culprit == REFUSED) {
		census->filtered_out++;
		return;
	}
	vec_push(&census->rows, { it->id, it->time_ns, it->elapsed_ns, it->threshold_ns, .run = run,
				  type_number(census, it->type, it->is_backlog), culprit, it->cause,
				  it->finished });
	*map_at(&pass->row_of_id, it->id) = census->rows.count;
}

// One whose holder was filtered out stands for itself.
static void place_waiters(struct census_pass *pass)
{
	struct census_row *rows = pass->census->rows.items;
	MAP_EACH(pair, &pass->at_fault) {
		uint64_t waiter = map_get(&pass->row_of_id, pair->key),
			 holder = map_get(&pass->row_of_id, pair->value);
		if (waiter && holder) {
			rows[waiter - 1].waits_for = rows[holder - 1].id;
			rows[waiter - 1].culprit = rows[holder - 1].culprit;
		}
	}
}

struct error *census_add_store(struct census *census, const char *path, uint32_t number,
			       struct namer *namer)
{
	CLEANUP(pass_free) struct census_pass pass = { census, namer, .number = number };
	struct error *err = store_open_to_read(path, &pass.store);
	if (!err)
		err = store_add_totals(pass.store, &census->totals);
	if (!err)
		err = store_each_run(pass.store, add_run, &pass);
	if (!err)
		err = store_each_latency(pass.store, add_latency, census);
	if (!err)
		err = store_each_threshold(pass.store, add_threshold, census);
	if (err)
		return err;
	// The skim reads the most, so it reports any damage. The incidents before that are saved.
	err = store_skim(pass.store, &pass.skimmed);
	error_discard(waiters_find(pass.store, &pass.at_fault));
	error_discard(store_each_incident(pass.store, false, add_row, &pass));
	place_waiters(&pass);
	return err ?: take(&pass.failure);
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
