#include "model/store/database.h"

#include <errno.h>
#include <stdarg.h>
#include <string.h>
#include <sys/stat.h>

void store_close(struct store *store)
{
	if (!store)
		return;
	sqlite3_finalize(store->last_change);
	sqlite3_close(store->db);
	free(store->path);
	free(store);
}

static const char *advice_on(const struct store *store, bool is_reading)
{
	// Only a connection that may write can undo what a rollback journal holds.
	if (sqlite3_extended_errcode(store->db) == SQLITE_READONLY_ROLLBACK)
		return "A write to it was cut short. As its owner, undo that with: "
		       "sqlite3 STORE .tables";
	switch (sqlite3_errcode(store->db)) {
	case SQLITE_BUSY:
	case SQLITE_LOCKED:
	case SQLITE_PROTOCOL:
		return "Close the program that holds its lock.";
	case SQLITE_NOMEM:
		return "Free some memory, or raise the limit on it (ulimit -v).";
	case SQLITE_FULL:
	case SQLITE_IOERR:
		return is_reading ? "Check that its disk is sound and not full."
				  : "Free some space on its disk, or raise the limit on file size.";
	case SQLITE_NOTADB:
		return "It is not a perfguard store, and was left as it is. Name another file.";
	case SQLITE_CORRUPT:
	case SQLITE_ERROR:
		return "It is damaged. Name another file; "
		       "sqlite3's .recover may save what this one holds.";
	default:
		if (sqlite3_system_errno(store->db) == EMFILE)
			return "Raise the limit on open files (ulimit -n).";
		return is_reading ? "Try again, or read it as its owner."
				  : "Check that you may write to the file and to its folder.";
	}
}

static bool is_transient(int code)
{
	return code == SQLITE_BUSY || code == SQLITE_LOCKED || code == SQLITE_PROTOCOL ||
	       code == SQLITE_FULL || code == SQLITE_IOERR;
}

struct error *database_error(const struct store *store, const char *verb)
{
	struct error *err = error_new("cannot %s the store %s: %s", verb, store->path,
				      sqlite3_errmsg(store->db));
	int code = sqlite3_errcode(store->db);
	if (is_transient(code))
		err->code = EAGAIN;
	else if (code == SQLITE_NOTADB)
		err->code = ENOEXEC;
	return error_hint(err, "%s", advice_on(store, strcmp(verb, "read") == 0));
}

sqlite3_stmt *database_prepare(const struct store *store, const char *sql)
{
	sqlite3_stmt *statement = NULL;
	sqlite3_prepare_v2(store->db, sql, -1, &statement, NULL);
	return statement;
}

bool database_change(struct store *store, const char *sql, const char *types, ...)
{
	if (!store->last_change || strcmp(sqlite3_sql(store->last_change), sql) != 0) {
		sqlite3_finalize(store->last_change);
		store->last_change = database_prepare(store, sql);
	}
	sqlite3_stmt *statement = store->last_change;
	if (!statement)
		return false;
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
	int status = sqlite3_step(statement);
	return sqlite3_reset(statement) == SQLITE_OK && status == SQLITE_DONE;
}

bool database_number(const struct store *store, const char *sql, int64_t *out)
{
	AUTO(sqlite3_finalize) sqlite3_stmt *query = database_prepare(store, sql);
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
	return database_number(store,
			       "SELECT (page_count - freelist_count) * page_size"
			       " FROM pragma_page_count, pragma_freelist_count, pragma_page_size",
			       out);
}

uint64_t database_pages_written(const struct store *store)
{
	int pages = 0, unused;
	sqlite3_db_status(store->db, SQLITE_DBSTATUS_CACHE_WRITE, &pages, &unused, false);
	return (unsigned)pages;
}

struct error *database_check_path(const char *real_path)
{
	size_t longest = sqlite3_vfs_find(NULL)->mxPathname - strlen("-journal");
	if (strlen(real_path) <= longest)
		return NULL;
	return error_hint(error_new("the path %s is too long", real_path),
			  "SQLite allows %zu bytes. Use a folder with a shorter path.", longest);
}

struct error *database_version(const struct store *store, const char *verb, int64_t *version)
{
	// One query, so that a store which is being created is seen either before or after.
	const char *sql = "SELECT application_id, user_version,"
			  " (SELECT count(*) FROM sqlite_master)"
			  " FROM pragma_application_id, pragma_user_version";
	AUTO(sqlite3_finalize) sqlite3_stmt *query = database_prepare(store, sql);
	if (!query || sqlite3_step(query) != SQLITE_ROW)
		return database_error(store, verb);
	int64_t application = sqlite3_column_int64(query, 0);
	*version = sqlite3_column_int64(query, 1);
	bool is_blank = !application && !*version && !sqlite3_column_int64(query, 2);
	if (application != STORE_APPLICATION_ID && !is_blank)
		return error_hint(
			error_new("%s is another program's database, not a perfguard store",
				  store->path),
			"It was left as it is. Name another file.");
	if (*version <= STORE_VERSION)
		return NULL;
	struct error *err =
		error_new("the store %s has format version %lld, and this perfguard knows up to %d",
			  store->path, (long long)*version, STORE_VERSION);
	return error_hint(err, "Upgrade perfguard, or name another file.");
}

// With NORMAL, a commit outlives our death without waiting for the disk. A power cut can lose the
// latest ones, but cannot damage the store.
static void sync_normally(struct store *store)
{
	database_execute(store, "PRAGMA synchronous = NORMAL; PRAGMA wal_autocheckpoint = 256");
}

// The program's start waits for the first commit, so that should not wait for the disk at all. But
// with no sync it is not safe to copy the log into the store, or to write over an old log.
static void sync_least(struct store *store)
{
	struct stat log;
	if (stat(sqlite3_filename_wal(sqlite3_db_filename(store->db, "main")), &log) == 0 &&
	    log.st_size)
		sync_normally(store);
	else
		database_execute(store, "PRAGMA synchronous = OFF; PRAGMA wal_autocheckpoint = 0");
}

// Returns the error. Closing copies the log into the store too, so syncing must be back on.
static struct error *roll_back(struct store *store, struct error *err)
{
	database_execute(store, "ROLLBACK");
	sync_normally(store);
	return err;
}

static bool upgrade_tables(struct store *store, int64_t version)
{
	if (version == STORE_VERSION)
		return true;
	for (version = MAX(version, 0); version < STORE_VERSION; version++)
		if (!database_execute(store, schema_steps[version]))
			return false;
	AUTO_FREE char *stamp = xasprintf("PRAGMA application_id = %d; PRAGMA user_version = %d",
					  STORE_APPLICATION_ID, STORE_VERSION);
	return database_execute(store, stamp);
}

// A write-ahead log lets `report` read meanwhile.
static struct error *begin_first(struct store *store)
{
	int64_t version = 0;
	struct error *err = database_version(store, "write", &version);
	if (err)
		return err;
	sync_least(store);
	if (!database_execute(store, "PRAGMA journal_mode = WAL; PRAGMA cache_size = -512;"
				     "PRAGMA journal_size_limit = 1048576; BEGIN IMMEDIATE"))
		return roll_back(store, database_error(store, "write"));
	// The version is read again under the lock, since another writer may have come first.
	err = database_version(store, "write", &version);
	if (!err && !upgrade_tables(store, version))
		err = database_error(store, "write");
	return err ? roll_back(store, err) : NULL;
}

struct error *database_begin(struct store *store)
{
	if (!store->is_ready)
		return begin_first(store);
	return database_execute(store, "BEGIN IMMEDIATE") ? NULL : database_error(store, "write");
}

struct error *database_commit_if(struct store *store, bool went_well)
{
	if (!went_well || !database_execute(store, "COMMIT"))
		return roll_back(store, database_error(store, "write"));
	if (!store->is_ready)
		sync_normally(store);
	store->is_ready = true;
	return NULL;
}
