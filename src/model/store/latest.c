#include "model/store/latest.h"

#include "model/store/query.h"

struct error *store_list_latest(const struct store *store, int64_t most, stamp_vec *out)
{
	const char *sql = "SELECT id, elapsed_ns, finished FROM incidents ORDER BY id DESC LIMIT ?";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_INCIDENTS, sql, most);
	while (query_next(&rows)) {
		struct incident_stamp *stamp = vec_push(out, { query_number(&rows) });
		stamp->elapsed_ns = query_ns(&rows);
		stamp->finished = query_number(&rows);
	}
	return query_error(&rows);
}

struct error *store_count_by_type(const struct store *store, type_count_visitor *visit,
				  void *context)
{
	// SQLite takes a bare column from the row that max() chose.
	const char *sql = "SELECT type, iif(type IS NULL AND json_valid(evidence),"
			  " json_type(evidence, '$.queued') IS 'array', 0),"
			  " count(*), threshold_ns, max(id) FROM incidents GROUP BY 1, 2";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_INCIDENTS, sql, 0);
	while (query_next(&rows)) {
		AUTO_FREE char *type = query_printable(&rows);
		bool is_backlog = query_number(&rows);
		uint64_t count = query_number(&rows);
		visit(type, is_backlog, count, query_ns(&rows), context);
	}
	return query_error(&rows);
}
