#include "store/anomalies.h"

enum { FIRST_VERSION_WITH_ANOMALIES = 2 };

bool store_put_anomaly(struct store *store, const json_t *anomaly, int64_t *id)
{
	AUTO_FREE char *text = json_dumps(anomaly, JSON_COMPACT | JSON_DIGITS);
	if (*id)
		return database_finish(database_prepare(
			store, "UPDATE anomalies SET finding = ? WHERE id = ?", "si", text, *id));
	if (!database_finish(database_prepare(store, "INSERT INTO anomalies (finding) VALUES (?)",
					      "s", text)))
		return false;
	*id = sqlite3_last_insert_rowid(store->db);
	return database_finish(database_prepare(store, "DELETE FROM anomalies WHERE id <= ?", "i",
						*id - MOST_ANOMALIES));
}

struct error *store_read_anomalies(const struct store *store, json_t **out)
{
	AUTO_JSON json_t *all = json_array();
	int64_t version;
	struct error *err = database_version(store, "read", &version);
	if (err || version < FIRST_VERSION_WITH_ANOMALIES) {
		if (!err)
			*out = take(&all);
		return err;
	}
	AUTO(sqlite3_finalize)
	sqlite3_stmt *query =
		database_prepare(store, "SELECT id, finding FROM anomalies ORDER BY id", "");
	int step = SQLITE_ERROR;
	while (query && (step = sqlite3_step(query)) == SQLITE_ROW) {
		int64_t id = sqlite3_column_int64(query, 0);
		json_t *anomaly =
			json_loads((const char *)sqlite3_column_text(query, 1) ?: "", 0, NULL);
		json_array_append_new(all, anomaly);
		if (json_object_set_new(anomaly, "id", json_integer(id)) != 0)
			return error_new("anomaly %lld in the store %s is damaged", (long long)id,
					 store->path);
	}
	if (step != SQLITE_DONE)
		return database_error(store, "read");
	*out = take(&all);
	return NULL;
}
