#include "model/store/query.h"

#include "base/text.h"
#include "model/store/opening.h"

void query_free(struct query *query)
{
	sqlite3_finalize(query->statement);
}

struct query query_start(const struct store *store, enum store_version since_version,
			 const char *sql, int64_t parameter)
{
	struct query query = { store, .status = SQLITE_DONE };
	if (store->version < since_version)
		return query;
	query.statement = database_prepare(store, sql);
	query.status = query.statement ? SQLITE_ROW : SQLITE_ERROR;
	if (query.statement && sqlite3_bind_parameter_count(query.statement))
		sqlite3_bind_int64(query.statement, 1, parameter);
	return query;
}

bool query_next(struct query *query)
{
	// After the last row, one more step would start again from the first.
	if (query->status == SQLITE_ROW)
		query->status = sqlite3_step(query->statement);
	query->column = 0;
	return query->status == SQLITE_ROW;
}

struct error *query_error(const struct query *query)
{
	struct error *err = store_check_unchanged(query->store);
	if (err || query->status == SQLITE_ROW || query->status == SQLITE_DONE)
		return err;
	return database_error(query->store, "read");
}

int64_t query_number(struct query *query)
{
	return sqlite3_column_int64(query->statement, query->column++);
}

int64_t query_ns(struct query *query)
{
	int64_t ns = query_number(query);
	return MIN(MAX(ns, 0), INT64_MAX / 2);
}

static const char *text_or_null(struct query *query)
{
	return (const char *)sqlite3_column_text(query->statement, query->column++);
}

const char *query_text(struct query *query)
{
	return text_or_null(query) ?: "";
}

char *query_printable(struct query *query)
{
	const char *text = text_or_null(query);
	return text ? text_printable(text) : NULL;
}
