#include "store/reader.h"

#include "base/text.h"
#include "store/evidence.h"

#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

static struct error *open_connection(const char *path, const char *mode, struct store **out)
{
	AUTO(store_close) struct store *store = xcalloc(1, sizeof(*store));
	store->path = xstrdup(path);
	AUTO_VEC VEC(char) escaped = { 0 };
	for (const char *at = path; *at; at++, escaped.count--)
		snprintf(vec_extend(&escaped, 4), 4, "%%%02x", (unsigned char)*at);
	AUTO_FREE char *uri =
		xasprintf("file:%s%s?%s", path[0] == '/' ? "" : "./", escaped.items, mode);
	if (sqlite3_open_v2(uri, &store->db, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL) !=
	    SQLITE_OK)
		return database_error(store, "read");
	sqlite3_busy_timeout(store->db, 5000);
	// A store may come from anyone, and its schema could hold views and triggers.
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_ENABLE_VIEW, 0, NULL);
	sqlite3_db_config(store->db, SQLITE_DBCONFIG_DEFENSIVE, 1, NULL);
	sqlite3_exec(store->db, "BEGIN", NULL, NULL, NULL);
	int64_t version;
	struct error *err = database_version(store, "read", &version);
	if (err)
		return err;
	store->is_empty = version == 0;
	*out = take(&store);
	return NULL;
}

struct error *store_open_to_read(const char *path, struct store **out)
{
	struct stat status;
	if (stat(path, &status) < 0 || access(path, R_OK) < 0)
		return error_hint(
			error_os(errno, "cannot read the store %s", path),
			errno == EACCES
				? "A store is closed to all but the user who ran perfguard. Read it as that user."
				: "Name the file that 'perfguard run -o STORE' wrote.");
	if (!S_ISREG(status.st_mode))
		return error_hint(
			error_new("cannot read the store %s: it is not a regular file", path),
			"Name the file that 'perfguard run -o STORE' wrote.");
	struct error *err = open_connection(path, "mode=ro", out);
	// In a folder that we may not write, SQLite cannot make the index of a log. With no log,
	// nobody is writing, and it needs none.
	AUTO_FREE char *log = xasprintf("%s-wal", path);
	if (err && access(log, F_OK) < 0 &&
	    !error_discard(open_connection(path, "immutable=1", out)))
		error_free(take(&err));
	return err;
}

static char *column_text(sqlite3_stmt *row, int column)
{
	const char *text = (const char *)sqlite3_column_text(row, column);
	return text ? text_printable(text) : NULL;
}

static int64_t column_time(sqlite3_stmt *row, int column)
{
	int64_t ns = sqlite3_column_int64(row, column);
	return MIN(MAX(ns, 0), INT64_MAX / 2);
}

#define SELECT_INCIDENTS \
	"SELECT id, run, time_ns, pid, tid, type, elapsed_ns, threshold_ns, finished, cause, blocked_in, iif(?, evidence, NULL) FROM incidents "

static void read_row(sqlite3_stmt *row, bool with_evidence, struct incident *incident)
{
	incident->id = sqlite3_column_int64(row, 0);
	incident->run = sqlite3_column_int64(row, 1);
	incident->time_ns = column_time(row, 2);
	incident->pid = sqlite3_column_int(row, 3);
	incident->tid = sqlite3_column_int(row, 4);
	incident->type = column_text(row, 5);
	incident->elapsed_ns = column_time(row, 6);
	incident->threshold_ns = column_time(row, 7);
	incident->finished = sqlite3_column_int(row, 8);
	AUTO_FREE char *cause = column_text(row, 9);
	for (enum cause known = 0; cause && known < CAUSE_COUNT; known++)
		if (strcmp(cause, cause_name(known)) == 0)
			incident->cause = known;
	incident->blocked_in = column_text(row, 10);
	if (with_evidence &&
	    !evidence_decode((const char *)sqlite3_column_text(row, 11) ?: "", incident)) {
		free(incident->no_stack);
		incident->no_stack = xstrdup("its evidence in the store is damaged");
	}
}

struct error *store_each_incident(const struct store *store, bool with_evidence,
				  incident_visitor *visit, void *context)
{
	if (store->is_empty)
		return NULL;
	AUTO(sqlite3_finalize)
	sqlite3_stmt *rows = database_prepare(store, SELECT_INCIDENTS "ORDER BY id", "i",
					      (int64_t)with_evidence);
	int status = SQLITE_ERROR;
	while (rows && (status = sqlite3_step(rows)) == SQLITE_ROW) {
		AUTO(incident_free) struct incident *incident = incident_new();
		read_row(rows, with_evidence, incident);
		visit(&incident, context);
	}
	return status == SQLITE_DONE ? NULL : database_error(store, "read");
}

struct error *store_find_incident(const struct store *store, int64_t id, struct incident **out)
{
	AUTO(sqlite3_finalize)
	sqlite3_stmt *row =
		database_prepare(store, SELECT_INCIDENTS "WHERE id = ?", "ii", (int64_t) true, id);
	int status = row ? sqlite3_step(row) : SQLITE_ERROR;
	if (status != SQLITE_ROW && status != SQLITE_DONE && !store->is_empty)
		return database_error(store, "read");
	*out = status == SQLITE_ROW ? incident_new() : NULL;
	if (*out)
		read_row(row, true, *out);
	return NULL;
}

struct error *store_add_totals(const struct store *store, struct store_totals *totals)
{
	int64_t units, unstored, expired;
	if (store->is_empty)
		return NULL;
	if (!database_number(store, "SELECT total(count) FROM latencies", &units) ||
	    !database_number(store, "SELECT total(unstored) FROM runs", &unstored) ||
	    !database_number(store, "SELECT total(expired) FROM runs", &expired))
		return database_error(store, "read");
	totals->units += units;
	totals->unstored += unstored;
	totals->expired += expired;
	return NULL;
}

struct error *store_each_run(const struct store *store, run_visitor *visit, void *context)
{
	AUTO(sqlite3_finalize)
	sqlite3_stmt *rows = database_prepare(
		store,
		"SELECT id, program, program_id, unstored + expired, host FROM runs ORDER BY id",
		"");
	int status = SQLITE_ERROR;
	while (rows && (status = sqlite3_step(rows)) == SQLITE_ROW) {
		AUTO_FREE char *program = column_text(rows, 1), *id = column_text(rows, 2),
			       *host = column_text(rows, 4);
		visit(&(struct stored_run){ sqlite3_column_int64(rows, 0), program ?: "", id ?: "",
					    sqlite3_column_int64(rows, 3), host ?: "" },
		      context);
	}
	return status == SQLITE_DONE || store->is_empty ? NULL : database_error(store, "read");
}

struct error *store_each_latency(const struct store *store, latency_visitor *visit, void *context)
{
	AUTO(sqlite3_finalize)
	sqlite3_stmt *rows = database_prepare(
		store, "SELECT run, type, from_ns, to_ns, count FROM latencies", "");
	int status = SQLITE_ERROR;
	while (rows && (status = sqlite3_step(rows)) == SQLITE_ROW) {
		AUTO_FREE char *type = column_text(rows, 1);
		visit(sqlite3_column_int64(rows, 0), type ?: "",
		      (struct latency_bucket){ column_time(rows, 2), column_time(rows, 3),
					       sqlite3_column_int64(rows, 4) },
		      context);
	}
	return status == SQLITE_DONE || store->is_empty ? NULL : database_error(store, "read");
}

struct error *store_each_threshold(const struct store *store, threshold_visitor *visit,
				   void *context)
{
	int64_t version;
	struct error *err = database_version(store, "read", &version);
	if (err || version < FIRST_VERSION_WITH_THRESHOLDS)
		return err;
	AUTO(sqlite3_finalize)
	sqlite3_stmt *rows = database_prepare(
		store, "SELECT run, type, threshold_ns FROM thresholds ORDER BY run", "");
	int status = SQLITE_ERROR;
	while (rows && (status = sqlite3_step(rows)) == SQLITE_ROW) {
		AUTO_FREE char *type = column_text(rows, 1);
		visit(sqlite3_column_int64(rows, 0), type ?: "", sqlite3_column_int64(rows, 2),
		      context);
	}
	return status == SQLITE_DONE ? NULL : database_error(store, "read");
}
