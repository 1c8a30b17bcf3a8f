// What `detect watch` found. Each is a JSON object, whose keys docs/detect.md lists.
#pragma once
#include "base/json.h"
#include "model/store/database.h"

enum { MOST_ANOMALIES = 10000 }; // Beyond that, the oldest make way.

// Within a transaction. Adds the anomaly and sets *id, or replaces the one with that id.
bool store_put_anomaly(struct store *store, const json_t *anomaly, int64_t *id);
// An array of all, oldest first, with their ids. It is the caller's.
MUST_CHECK struct error *store_read_anomalies(const struct store *store, json_t **out);
