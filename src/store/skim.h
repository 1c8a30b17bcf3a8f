// Who is to blame for each incident, at a small part of the cost of decoding its evidence.
#pragma once
#include "base/vec.h"
#include "store/database.h"

struct skimmed {
	// Equal for those incidents of one run whose culprit is the same function and, if that has
	// no name, was called the same way from the nearest that has.
	uint64_t culprit_hash;
	bool is_backlog;
};

typedef VEC(struct skimmed) skimmed_vec;

// Appends one for each incident, in the order of store_each_incident.
MUST_CHECK struct error *store_skim(const struct store *store, skimmed_vec *out);
