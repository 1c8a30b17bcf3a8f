#include "store/database.h"

#include "store/schema.h"

#include <errno.h>
#include <stdarg.h>

void store_close(struct store *store)
{
	if (!store)
		return;
	sqlite3_close(store->db);
	free(store->path);
	free(store);
}

struct error *database_error(const struct store *store, const char *verb)
{
	struct error *err = error_new("cannot %s the store %s: %s", verb, store->path,
				      sqlite3_errmsg(store->db));
	switch (sqlite3_errcode(store->db) & 0xff) {
	case SQLITE_BUSY:
	case SQLITE_LOCKED:
		err->code = EAGAIN;
		return error_hint(err, "Close the program that holds its lock.");
	case SQLITE_FULL:
	case SQLITE_IOERR:
		err->code = EAGAIN;
		return error_hint(err,
				  "Free some space on its disk, or raise the limit on file size.");
	case SQLITE_NOTADB:
		err->code = ENOEXEC;
		return error_hint(
			err,
			"It is not a perfguard store, and was left as it is. Name another file.");
	case SQLITE_CORRUPT:
	case SQLITE_ERROR:
		return error_hint(
			err,
			"It is damaged. Name another file; sqlite3's .recover may save what this one holds.");
	default:
		if (sqlite3_system_errno(store->db) == EMFILE)
			return error_hint(err, "Raise the limit on open files (ulimit -n).");
		return error_hint(err, "Check that you may write to the file and to its folder.");
	}
}

sqlite3_stmt *database_prepare(const struct store *store, const char *sql, const char *types, ...)
{
	sqlite3_stmt *statement;
	if (sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL) != SQLITE_OK)
		return NULL;
	va_list args;
	va_start(args, types);
	for (int i = 0; types[i]; i++) {
		if (types[i] == 'i')
			sqlite3_bind_int64(statement, i + 1, va_arg(args, int64_t));
		else
			sqlite3_bind_text(statement, i + 1, va_arg(args, const char *), -1,
					  SQLITE_TRANSIENT);
	}
	va_end(args);
	return statement;
}

bool database_finish(sqlite3_stmt *statement)
{
	if (!statement)
		return false;
	while (sqlite3_step(statement) == SQLITE_ROW)
		continue;
	return sqlite3_finalize(statement) == SQLITE_OK;
}

bool database_number(const struct store *store, const char *sql, int64_t *out)
{
	AUTO(sqlite3_finalize) sqlite3_stmt *query = database_prepare(store, sql, "");
	if (!query || sqlite3_step(query) != SQLITE_ROW)
		return false;
	*out = sqlite3_column_int64(query, 0);
	return true;
}

bool database_execute(struct store *store, const char *sql)
{
	return sqlite3_exec(store->db, sql, NULL, NULL, NULL) == SQLITE_OK;
}

bool database_bytes_used(const struct store *store, int64_t *out)
{
	return database_number(
		store,
		"SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
		out);
}

uint64_t database_pages_written(const struct store *store)
{
	int pages = 0, unused;
	sqlite3_db_status(store->db, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &unused, false);
	return (unsigned)pages;
}

struct error *database_version(const struct store *store, const char *verb, int64_t *version)
{
	// One query, so that a store which is being created is seen either before or after.
	AUTO(sqlite3_finalize)
	sqlite3_stmt *query = database_prepare(
		store,
		"SELECT application_id, user_version, (SELECT count(*) FROM sqlite_master) FROM pragma_application_id, pragma_user_version",
		"");
	if (!query || sqlite3_step(query) != SQLITE_ROW)
		return database_error(store, verb);
	int64_t application = sqlite3_column_int64(query, 0);
	*version = sqlite3_column_int64(query, 1);
	if (application != STORE_APPLICATION_ID &&
	    (application || *version || sqlite3_column_int64(query, 2)))
		return error_hint(
			error_new("%s is another program's database, not a perfguard store",
				  store->path),
			"It was left as it is. Name another file.");
	if (*version > STORE_VERSION)
		return error_hint(
			error_new(
				"the store %s has format version %lld, and this perfguard knows up to %d",
				store->path, (long long)*version, STORE_VERSION),
			"Upgrade perfguard, or name another file.");
	return NULL;
}

// A write-ahead log lets `report` read meanwhile. With NORMAL, a commit outlives our death without
// waiting for the disk; only a power cut can lose the latest ones. The program's start waits for
// the first commit, so that does not wait for the disk at all.
static struct error *begin_first(struct store *store)
{
	int64_t version;
	struct error *err = database_version(store, "write", &version);
	if (err)
		return err;
	// The version is read again under the lock, since another writer may have come first.
	bool done =
		database_execute(
			store,
			"PRAGMA synchronous = OFF; PRAGMA journal_mode = WAL; PRAGMA cache_size = -512; PRAGMA wal_autocheckpoint = 256; PRAGMA journal_size_limit = 1048576; BEGIN IMMEDIATE") &&
		database_number(store, "PRAGMA user_version", &version) &&
		version <= STORE_VERSION && schema_upgrade(store, version);
	return done ? NULL : database_commit_if(store, false);
}

struct error *database_begin(struct store *store)
{
	if (!store->is_ready)
		return begin_first(store);
	return database_execute(store, "BEGIN IMMEDIATE") ? NULL : database_error(store, "write");
}

struct error *database_commit_if(struct store *store, bool went_well)
{
	if (!went_well || !database_execute(store, "COMMIT")) {
		struct error *err = database_error(store, "write");
		database_execute(store, "ROLLBACK");
		return err;
	}
	if (!store->is_ready)
		database_execute(store, "PRAGMA synchronous = NORMAL");
	store->is_ready = true;
	return NULL;
}
