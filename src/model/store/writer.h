// Adds to a store. Several supervisors may write to one. An error of EAGAIN is transient.
#pragma once
#include "model/incident.h"
#include "model/profile/profile.h"
#include "model/store/database.h"

#define DEFAULT_STORE "perfguard.db"
#define DEFAULT_SIZE_CAP_MIB 256

struct run_facts {
	int64_t started_ns;
	const char *program, *program_id;
	const struct profile *profile; // For its types' thresholds. May be NULL.
};

// Creates the file if need be, closed to other users. Nothing is written until store_begin_run.
MUST_CHECK struct error *store_open_to_write(const char *path, int64_t size_cap,
					     struct store **out);
// From now on, a write hardly waits for another's lock before it fails.
void store_hurry(struct store *store);
// Does nothing once it has succeeded. The calls below need it.
MUST_CHECK struct error *store_begin_run(struct store *store, const struct run_facts *facts);

// Adds the incident and sets its id, or replaces the one with that id. Past the size cap, the
// oldest incidents make way.
MUST_CHECK struct error *store_put_incident(struct store *store, struct incident *incident);
MUST_CHECK struct error *store_remove_incident(struct store *store, int64_t id);

struct latency_count {
	const char *type; // NULL for units that fit none.
	int64_t from_ns, to_ns;
	uint64_t count;
};

// Adds to the run's histograms, and to its count of overruns that were not stored.
MUST_CHECK struct error *store_add_counts(struct store *store, const struct latency_count *counts,
					  size_t count, uint64_t unstored);
