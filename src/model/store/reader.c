#include "model/store/reader.h"

#include "model/store/query.h"

#define INCIDENT_COLUMNS \
	"id, run, time_ns, pid, tid, type, elapsed_ns, threshold_ns, finished, cause, blocked_in"

static enum cause cause_named(const char *name)
{
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		if (strcmp(name, cause_name(cause)) == 0)
			return cause;
	return CAUSE_UNKNOWN;
}

static struct incident *read_columns(struct query *row)
{
	struct incident *incident = incident_new();
	incident->id = query_number(row);
	incident->run = query_number(row);
	incident->time_ns = query_ns(row);
	incident->pid = (int32_t)query_number(row);
	incident->tid = (int32_t)query_number(row);
	incident->type = query_printable(row);
	incident->elapsed_ns = query_ns(row);
	incident->threshold_ns = query_ns(row);
	incident->finished = query_number(row);
	incident->cause = cause_named(query_text(row));
	incident->blocked_in = query_printable(row);
	return incident;
}

static struct incident *read_evidence(struct query *row, enum evidence_level level,
				      struct incident *incident)
{
	const char *text = query_text(row);
	if (level == EVIDENCE_NONE || (level == EVIDENCE_CULPRIT && evidence_skim(text, incident)))
		return incident;
	if (!evidence_decode(text, incident)) {
		free(incident->no_stack);
		incident->no_stack = xstrdup("its evidence in the store is damaged");
	}
	return incident;
}

struct error *store_each_incident(const struct store *store, enum evidence_level level,
				  incident_test *test, incident_visitor *visit, void *context)
{
	const char *sql =
		"SELECT " INCIDENT_COLUMNS ", iif(?, evidence, NULL) FROM incidents ORDER BY id";
	AUTO_QUERY struct query rows =
		query_start(store, STORE_WITH_INCIDENTS, sql, level != EVIDENCE_NONE);
	while (query_next(&rows)) {
		AUTO(incident_free) struct incident *incident = read_columns(&rows);
		if (test && !test(incident, context))
			continue;
		read_evidence(&rows, level, incident);
		visit(&incident, context);
	}
	return query_error(&rows);
}

struct error *store_find_incident(const struct store *store, int64_t id, struct incident **out)
{
	const char *sql = "SELECT " INCIDENT_COLUMNS ", evidence FROM incidents WHERE id = ?";
	AUTO_QUERY struct query row = query_start(store, STORE_WITH_INCIDENTS, sql, id);
	bool is_found = query_next(&row);
	struct error *err = query_error(&row);
	if (!err)
		*out = is_found ? read_evidence(&row, EVIDENCE_ALL, read_columns(&row)) : NULL;
	return err;
}

struct error *store_list_holds(const struct store *store, hold_vec *holds)
{
	const char *sql =
		"SELECT id, run, json_extract(evidence, '$.holder.tid'),"
		" json_extract(evidence, '$.holder.time_ns') FROM incidents WHERE"
		" cause = 'blocked' AND instr(evidence, '\"holder\":') AND json_valid(evidence)";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_INCIDENTS, sql, 0);
	while (query_next(&rows)) {
		struct stored_hold *hold = vec_push(holds, { query_number(&rows) });
		hold->run = query_number(&rows);
		hold->tid = query_number(&rows);
		hold->time_ns = query_ns(&rows);
	}
	return query_error(&rows);
}

struct error *store_add_totals(const struct store *store, struct store_totals *totals)
{
	const char *sql = "SELECT (SELECT total(count) FROM latencies),"
			  " total(unstored), total(expired) FROM runs";
	AUTO_QUERY struct query row = query_start(store, STORE_WITH_INCIDENTS, sql, 0);
	if (query_next(&row)) {
		totals->units += query_number(&row);
		totals->unstored += query_number(&row);
		totals->expired += query_number(&row);
	}
	return query_error(&row);
}

struct error *store_has_runs(const struct store *store, bool *out)
{
	AUTO_QUERY struct query row =
		query_start(store, STORE_WITH_INCIDENTS, "SELECT 1 FROM runs LIMIT 1", 0);
	*out = query_next(&row);
	return query_error(&row);
}

struct error *store_each_run(const struct store *store, run_visitor *visit, void *context)
{
	const char *sql =
		"SELECT id, unstored + expired, program, program_id, host FROM runs ORDER BY id";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_INCIDENTS, sql, 0);
	while (query_next(&rows)) {
		int64_t id = query_number(&rows);
		uint64_t missing = query_number(&rows);
		AUTO_FREE char *program = query_printable(&rows);
		AUTO_FREE char *program_id = query_printable(&rows);
		AUTO_FREE char *host = query_printable(&rows);
		struct stored_run run = { id, program ?: "", program_id ?: "", missing,
					  host ?: "" };
		visit(&run, context);
	}
	return query_error(&rows);
}

struct error *store_each_latency(const struct store *store, latency_visitor *visit, void *context)
{
	const char *sql = "SELECT run, type, from_ns, to_ns, count FROM latencies";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_INCIDENTS, sql, 0);
	while (query_next(&rows)) {
		int64_t run = query_number(&rows);
		AUTO_FREE char *type = query_printable(&rows);
		struct latency_bucket bucket = { .from_ns = query_ns(&rows) };
		bucket.to_ns = query_ns(&rows);
		bucket.count = query_number(&rows);
		visit(run, type ?: "", bucket, context);
	}
	return query_error(&rows);
}

struct error *store_each_threshold(const struct store *store, threshold_visitor *visit,
				   void *context)
{
	const char *sql = "SELECT run, type, threshold_ns FROM thresholds ORDER BY run";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_THRESHOLDS, sql, 0);
	while (query_next(&rows)) {
		int64_t run = query_number(&rows);
		AUTO_FREE char *type = query_printable(&rows);
		visit(run, type ?: "", query_ns(&rows), context);
	}
	return query_error(&rows);
}
