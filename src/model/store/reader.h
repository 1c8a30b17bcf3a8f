// What `run` wrote to a store: its runs, incidents, latencies and thresholds.
#pragma once
#include "model/profile/latencies.h"
#include "model/store/evidence.h"
#include "model/store/opening.h"

enum evidence_level {
	EVIDENCE_NONE,	  // Only the table's columns are filled in.
	EVIDENCE_CULPRIT, // At least what evidence_skim gives.
	EVIDENCE_ALL,
};

// It sees only the columns, so refusing an incident saves decoding its evidence.
typedef bool incident_test(const struct incident *incident, void *context);
// The visitor may keep the incident, by taking the pointer.
typedef void incident_visitor(struct incident **incident, void *context);
// In the order of their ids. Without a test, all are visited.
MUST_CHECK struct error *store_each_incident(const struct store *store, enum evidence_level level,
					     incident_test *test, incident_visitor *visit,
					     void *context);
// With its evidence. *out is NULL if there is none with that id.
MUST_CHECK struct error *store_find_incident(const struct store *store, int64_t id,
					     struct incident **out);

// A waiter's holder was seen to be this thread, at this time.
struct stored_hold {
	int64_t waiter, run, tid, time_ns;
};

typedef VEC(struct stored_hold) hold_vec;
MUST_CHECK struct error *store_list_holds(const struct store *store, hold_vec *holds);

struct store_totals {
	uint64_t units;
	uint64_t unstored; // Overruns that came too fast to store.
	uint64_t expired;  // Incidents that made way for newer ones.
};

// Adds this store's to the totals.
MUST_CHECK struct error *store_add_totals(const struct store *store, struct store_totals *totals);

// Whether `run`, `attach` or an injected program has used it.
MUST_CHECK struct error *store_has_runs(const struct store *store, bool *out);

// The texts are borrowed until the visitor returns.
struct stored_run {
	int64_t id;
	const char *program, *program_id;
	uint64_t missing; // Its overruns that were not stored, or have expired.
	const char *host;
};

typedef void run_visitor(const struct stored_run *run, void *context);
MUST_CHECK struct error *store_each_run(const struct store *store, run_visitor *visit,
					void *context);

// The type is empty for units that fit none.
typedef void latency_visitor(int64_t run, const char *type, struct latency_bucket bucket,
			     void *context);
MUST_CHECK struct error *store_each_latency(const struct store *store, latency_visitor *visit,
					    void *context);

// The limits that each run started with, the oldest run first. A muted type has none, nor has
// a store of version 1.
typedef void threshold_visitor(int64_t run, const char *type, int64_t threshold_ns, void *context);
MUST_CHECK struct error *store_each_threshold(const struct store *store, threshold_visitor *visit,
					      void *context);
