#include "store/latest.h"

struct error *store_list_latest(const struct store *store, int64_t most, stamp_vec *out)
{
	AUTO(sqlite3_finalize)
	sqlite3_stmt *rows = database_prepare(
		store, "SELECT id, elapsed_ns, finished FROM incidents ORDER BY id DESC LIMIT ?",
		"i", most);
	int status = SQLITE_ERROR;
	while (rows && (status = sqlite3_step(rows)) == SQLITE_ROW)
		vec_push(out, { sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1),
				sqlite3_column_int(rows, 2) });
	return status == SQLITE_DONE || store->is_empty ? NULL : database_error(store, "read");
}

struct error *store_count_by_type(const struct store *store, type_count_visitor *visit,
				  void *context)
{
	// SQLite takes a bare column from the row that max() chose.
	AUTO(sqlite3_finalize)
	sqlite3_stmt *rows = database_prepare(
		store,
		"SELECT type, iif(type IS NULL AND json_valid(evidence), json_type(evidence, '$.queued') IS 'array', 0),"
		" count(*), threshold_ns, max(id) FROM incidents GROUP BY 1, 2",
		"");
	int status = SQLITE_ERROR;
	while (rows && (status = sqlite3_step(rows)) == SQLITE_ROW)
		visit((const char *)sqlite3_column_text(rows, 0), sqlite3_column_int(rows, 1),
		      sqlite3_column_int64(rows, 2), sqlite3_column_int64(rows, 3), context);
	return status == SQLITE_DONE || store->is_empty ? NULL : database_error(store, "read");
}
