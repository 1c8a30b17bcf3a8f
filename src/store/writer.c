#include "store/writer.h"

#include "store/claim.h"
#include "store/evidence.h"

#include <errno.h>
#include <limits.h>

struct error *store_open_to_write(const char *path, int64_t size_cap, struct store **out)
{
	AUTO_FREE char *real_path = NULL;
	struct error *err = claim_store(path, &real_path);
	if (err)
		return error_hint(err, err->code == EMFILE
					       ? "Raise the limit on open files (ulimit -n)."
					       : "Name a file that you may write with -o STORE.");
	AUTO(store_close) struct store *store = xcalloc(1, sizeof(*store));
	store->path = xstrdup(path);
	store->size_cap = size_cap;
	if (sqlite3_open_v2(real_path, &store->db, SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOFOLLOW,
			    NULL) != SQLITE_OK)
		return database_error(store, "write");
	sqlite3_busy_timeout(store->db, 500);
	*out = take(&store);
	return NULL;
}

static bool put_thresholds(struct store *store, int64_t run, const struct profile *profile)
{
	for (uint32_t i = 0; profile && i < profile->types.count; i++)
		if (!profile->types.items[i].is_muted &&
		    !database_finish(database_prepare(
			    store, "REPLACE INTO thresholds VALUES (?, ?, ?)", "isi", run,
			    profile->types.items[i].name, profile_threshold_ns(profile, i))))
			return false;
	return true;
}

struct error *store_begin_run(struct store *store, const struct run_facts *facts)
{
	struct error *err = store->run ? NULL : database_begin(store);
	if (err || store->run)
		return err;
	char host[HOST_NAME_MAX + 1] = "";
	gethostname(host, sizeof(host) - 1);
	bool done = database_finish(database_prepare(
		store,
		"INSERT INTO runs (started_ns, host, program, program_id) VALUES (?, ?, ?, ?)",
		"isss", facts->started_ns, host, facts->program, facts->program_id));
	int64_t run = sqlite3_last_insert_rowid(store->db);
	err = database_commit_if(store, done && put_thresholds(store, run, facts->profile));
	store->run = err ? 0 : run;
	return err;
}

// Freed pages are used again, so the file stops growing. Recordings do not count against the cap.
static bool make_room(struct store *store)
{
	int64_t used, recorded, newest_expired;
	if (!database_bytes_used(store, &used) ||
	    !database_number(store, "SELECT total(bytes) FROM recordings", &recorded))
		return false;
	if (used - recorded <= store->size_cap)
		return true;
	return database_number(store, "SELECT min(id) + (max(id) - min(id)) / 10 FROM incidents",
			       &newest_expired) &&
	       database_finish(database_prepare(
		       store,
		       "UPDATE runs SET expired = expired + gone FROM (SELECT run, count(*) AS gone FROM incidents WHERE id <= ? GROUP BY run) WHERE id = run",
		       "i", newest_expired)) &&
	       database_finish(database_prepare(store, "DELETE FROM incidents WHERE id <= ?", "i",
						newest_expired)) &&
	       database_finish(database_prepare(
		       store,
		       "DELETE FROM latencies WHERE run < (SELECT min(coalesce(min(run), ?1), ?1) FROM incidents)",
		       "i", store->run)) &&
	       database_finish(database_prepare(
		       store,
		       "DELETE FROM thresholds WHERE run < (SELECT min(coalesce(min(run), ?1), ?1) FROM incidents)",
		       "i", store->run));
}

struct error *store_put_incident(struct store *store, struct incident *incident)
{
	AUTO_FREE char *evidence = evidence_encode(incident);
	AUTO_FREE char *culprit = incident->culprit == NO_FRAME
					  ? NULL
					  : call_tree_label(&incident->tree, incident->culprit);
	bool done =
		database_execute(store, "BEGIN IMMEDIATE") && make_room(store) &&
		database_finish(database_prepare(
			store,
			"REPLACE INTO incidents VALUES (nullif(?, 0), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
			"iiiiisiiissss", incident->id, store->run, incident->time_ns,
			(int64_t)incident->pid, (int64_t)incident->tid, incident->type,
			incident->elapsed_ns, incident->threshold_ns, (int64_t)incident->finished,
			cause_name(incident->cause), incident->blocked_in, culprit, evidence));
	struct error *err = database_commit_if(store, done);
	if (!err)
		incident->id = sqlite3_last_insert_rowid(store->db);
	return err;
}

struct error *store_remove_incident(struct store *store, int64_t id)
{
	return database_finish(
		       database_prepare(store, "DELETE FROM incidents WHERE id = ?", "i", id))
		       ? NULL
		       : database_error(store, "write");
}

struct error *store_add_counts(struct store *store, const struct latency_count *counts,
			       size_t count, uint64_t unstored)
{
	bool done =
		database_execute(store, "BEGIN IMMEDIATE") &&
		(!unstored || database_finish(database_prepare(
				      store, "UPDATE runs SET unstored = unstored + ? WHERE id = ?",
				      "ii", (int64_t)unstored, store->run)));
	AUTO(sqlite3_finalize)
	sqlite3_stmt *add =
		done ? database_prepare(
			       store,
			       "INSERT INTO latencies VALUES (?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET count = count + excluded.count",
			       "i", store->run)
		     : NULL;
	done = add;
	for (size_t i = 0; i < count && done; i++) {
		sqlite3_bind_text(add, 2, counts[i].type ? counts[i].type : "", -1, SQLITE_STATIC);
		sqlite3_bind_int64(add, 3, counts[i].from_ns);
		sqlite3_bind_int64(add, 4, counts[i].to_ns);
		sqlite3_bind_int64(add, 5, (int64_t)counts[i].count);
		done = sqlite3_step(add) == SQLITE_DONE && sqlite3_reset(add) == SQLITE_OK;
	}
	return database_commit_if(store, done);
}
