#include "model/store/anomalies.h"

#include "model/store/query.h"

bool store_put_anomaly(struct store *store, const json_t *anomaly, int64_t *id)
{
	AUTO_FREE char *text = json_dumps(anomaly, JSON_COMPACT | JSON_DIGITS);
	if (*id)
		return database_change(store, "UPDATE anomalies SET finding = ? WHERE id = ?", "si",
				       text, *id);
	if (!database_change(store, "INSERT INTO anomalies (finding) VALUES (?)", "s", text))
		return false;
	*id = sqlite3_last_insert_rowid(store->db);
	return database_change(store, "DELETE FROM anomalies WHERE id <= ?", "i",
			       *id - MOST_ANOMALIES);
}

struct error *store_read_anomalies(const struct store *store, json_t **out)
{
	AUTO_JSON json_t *all = json_array();
	const char *sql = "SELECT id, finding FROM anomalies ORDER BY id";
	AUTO_QUERY struct query rows = query_start(store, STORE_WITH_ANOMALIES, sql, 0);
	while (query_next(&rows)) {
		int64_t id = query_number(&rows);
		json_t *anomaly = json_loads(query_text(&rows), 0, NULL);
		json_array_append_new(all, anomaly);
		if (json_object_set_new(anomaly, "id", json_integer(id)) != 0)
			return error_new("anomaly %lld in the store %s is damaged", (long long)id,
					 store->path);
	}
	struct error *err = query_error(&rows);
	if (!err)
		*out = take(&all);
	return err;
}
