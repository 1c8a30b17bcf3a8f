#include "store/database.h"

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
