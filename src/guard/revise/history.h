// What a store says of one profile's program: its types' histograms, and its overruns.
#pragma once
#include "model/profile/profile.h"
#include "model/store/reader.h"

#define UNTYPED (-1)
#define UNKNOWN_TYPE (-2) // The store has a name for it that the profile lacks.

struct overrun_record {
	int64_t id, elapsed_ns, threshold_ns;
	int type; // A number in the profile, or one of the above.
	bool is_backlog;
	uint64_t kind;		   // As in struct incident.
	u64_vec functions;	   // Those in its stacks, as a set of history_function_keys.
	struct incident *accepted; // NULL unless the user accepts it as normal.
};

struct history {
	// For each type, the buckets of every run: with all units, and without the accepted.
	latency_vec latencies[MAX_TYPES], unaccepted[MAX_TYPES];
	VEC(struct overrun_record) overruns;
	string_vec unknown_names;
	bool lacks_overruns; // Some were not stored, or have expired.
};

// A choice is an incident's id; or the name of a type or of a function on the typical stack; or
// "all". Each must choose some incident. Runs of other programs are passed over.
MUST_CHECK struct error *history_read(const struct store *store, const struct profile *profile,
				      char *const *choices, size_t choice_count,
				      struct history **out);
void history_free(struct history *history); // Accepts NULL.
DEFINE_AUTO(struct history *, history_free)

// The same in every build if the function has a name.
uint64_t history_function_key(const struct call_tree *tree, const struct frame *frame);
