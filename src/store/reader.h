// Reads a store, even while it is being written. All reads see it as it was when it was opened.
#pragma once
#include "store/database.h"
#include "store/incident.h"

MUST_CHECK struct error *store_open_to_read(const char *path, struct store **out);

// The visitor may keep the incident, by taking the pointer.
typedef void incident_visitor(struct incident **incident, void *context);
// In the order in which they were stored. Without evidence, only the table's columns are filled in.
MUST_CHECK struct error *store_each_incident(const struct store *store, bool with_evidence,
					     incident_visitor *visit, void *context);

struct store_totals {
	uint64_t units;
	uint64_t unstored; // Overruns that came too fast to store.
	uint64_t expired;  // Incidents that made way for newer ones.
};

// Adds this store's to the totals.
MUST_CHECK struct error *store_add_totals(const struct store *store, struct store_totals *totals);
