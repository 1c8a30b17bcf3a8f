// Where a type's code differs between two profiles.
#pragma once
#include "base/map.h"
#include "model/profile/profile.h"

enum lead_kind {
	LEAD_NEW,
	LEAD_MORE_CALLS,
	LEAD_CHANGED_CODE,
};

struct lead {
	enum lead_kind kind;
	uint64_t function;	     // In the new profile.
	double old_calls, new_calls; // In an average unit.
	double weight;		     // The calls that it adds, with those beneath it.
	VEC(char *) path; // From the unit's start down to the function, by the commonest callers.
};

typedef VEC(struct lead) lead_vec;

// Two profiles, and which function of the old one each of the new one's was.
struct lineage {
	const struct profile *old, *new;
	struct map ancestors;
};

struct lineage lineage_trace(const struct profile *old, const struct profile *new);
// The share of their functions that two types have in common.
double lineage_overlap(const struct lineage *lineage, const struct profile_type *old,
		       const struct profile_type *new);

// The weightiest come first. For a type that regressed, pass `cleared`, a set of the new profile's
// functions that are above suspicion: small changes and changed code are then listed too.
lead_vec leads_find(const struct lineage *lineage, const struct profile_type *old,
		    const struct profile_type *new, const u64_vec *cleared);
void leads_free(lead_vec *leads);
