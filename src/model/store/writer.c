#include "model/store/writer.h"

#include "model/store/evidence.h"
#include "model/store/secure.h"

#include <errno.h>
#include <limits.h>

enum {
	BUSY_TIMEOUT_MS = 500,
	HURRIED_TIMEOUT_MS = 10,
};

struct error *store_open_to_write(const char *path, int64_t size_cap, struct store **out)
{
	AUTO_FREE char *real_path = NULL;
	struct error *err = secure_store_files(path, &real_path);
	if (err && err->code == EMFILE)
		return error_hint(err, "Raise the limit on open files (ulimit -n).");
	if (err)
		return error_hint(
			err,
			"Name a file that you may write with -o STORE, or with PERFGUARD_STORE for an injected program.");
	AUTO(store_close) struct store *store = xcalloc(1, sizeof(*store));
	store->path = xstrdup(path);
	store->size_cap = size_cap;
	if (sqlite3_open_v2(real_path, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW,
			    NULL) != SQLITE_OK)
		return database_error(store, "write");
	sqlite3_busy_timeout(store->db, BUSY_TIMEOUT_MS);
	*out = take(&store);
	return NULL;
}

void store_hurry(struct store *store)
{
	sqlite3_busy_timeout(store->db, HURRIED_TIMEOUT_MS);
}

static bool put_thresholds(struct store *store, int64_t run, const struct profile *profile)
{
	for (uint32_t i = 0; profile && i < profile->types.count; i++) {
		const struct profile_type *type = &profile->types.items[i];
		if (!type->is_muted &&
		    !database_change(store, "REPLACE INTO thresholds VALUES (?, ?, ?)", "isi", run,
				     type->name, profile_threshold_ns(profile, i)))
			return false;
	}
	return true;
}

struct error *store_begin_run(struct store *store, const struct run_facts *facts)
{
	if (store->run)
		return NULL;
	struct error *err = database_begin(store);
	if (err)
		return err;
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, sizeof(host));
	const char *sql =
		"INSERT INTO runs (started_ns, host, program, program_id) VALUES (?, ?, ?, ?)";
	bool done = database_change(store, sql, "isss", facts->started_ns, host, facts->program,
				    facts->program_id);
	int64_t run = sqlite3_last_insert_rowid(store->db);
	err = database_commit_if(store, done && put_thresholds(store, run, facts->profile));
	if (!err)
		store->run = run;
	return err;
}

static bool expire_oldest_tenth(struct store *store)
{
	const char *count =
		"UPDATE runs SET expired = expired + gone FROM"
		" (SELECT run, count(*) AS gone FROM incidents WHERE id <= ? GROUP BY run)"
		" WHERE id = run";
	int64_t last_id;
	return database_number(store, "SELECT min(id) + (max(id) - min(id)) / 10 FROM incidents",
			       &last_id) &&
	       database_change(store, count, "i", last_id) &&
	       database_change(store, "DELETE FROM incidents WHERE id <= ?", "i", last_id);
}

// Those before this run, and before every run that still has an incident.
static bool forget_old_runs(struct store *store)
{
	int64_t first_run;
	if (!database_number(store, "SELECT min(run) FROM incidents", &first_run))
		return false;
	if (!first_run || first_run > store->run)
		first_run = store->run;
	return database_change(store, "DELETE FROM latencies WHERE run < ?", "i", first_run) &&
	       database_change(store, "DELETE FROM thresholds WHERE run < ?", "i", first_run);
}

// Freed pages are used again, so the file stops growing. Recordings do not count against the cap.
static bool make_room(struct store *store)
{
	int64_t used, recorded;
	if (!database_bytes_used(store, &used) ||
	    !database_number(store, "SELECT total(bytes) FROM recordings", &recorded))
		return false;
	return used - recorded <= store->size_cap ||
	       (expire_oldest_tenth(store) && forget_old_runs(store));
}

struct error *store_put_incident(struct store *store, struct incident *incident)
{
	AUTO_FREE char *evidence = evidence_encode(incident);
	AUTO_FREE char *culprit = incident_culprit_label(incident);
	struct error *err = database_begin(store);
	if (err)
		return err;
	const char *sql =
		"REPLACE INTO incidents VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
	bool done =
		make_room(store) &&
		database_change(store, sql, "iiiiisiiissss", incident->id, store->run,
				incident->time_ns, (int64_t)incident->pid, (int64_t)incident->tid,
				incident->type, incident->elapsed_ns, incident->threshold_ns,
				(int64_t)incident->finished, cause_name(incident->cause),
				incident->blocked_in, culprit, evidence);
	err = database_commit_if(store, done);
	if (!err)
		incident->id = sqlite3_last_insert_rowid(store->db);
	return err;
}

struct error *store_remove_incident(struct store *store, int64_t id)
{
	if (!database_change(store, "DELETE FROM incidents WHERE id = ?", "i", id))
		return database_error(store, "write");
	return NULL;
}

struct error *store_add_counts(struct store *store, const struct latency_count *counts,
			       size_t count, uint64_t unstored)
{
	struct error *err = database_begin(store);
	if (err)
		return err;
	const char *sql = "UPDATE runs SET unstored = unstored + ? WHERE id = ?";
	bool done = !unstored || database_change(store, sql, "ii", unstored, store->run);
	const char *add = "INSERT INTO latencies VALUES (?, ?, ?, ?, ?)"
			  " ON CONFLICT DO UPDATE SET count = count + excluded.count";
	for (size_t i = 0; done && i < count; i++)
		done = database_change(store, add, "isiii", store->run, counts[i].type ?: "",
				       counts[i].from_ns, counts[i].to_ns, counts[i].count);
	return database_commit_if(store, done);
}
