// The part of an incident that the store keeps as JSON, because no query needs to look inside it.
#pragma once
#include "model/incident.h"

char *evidence_encode(const struct incident *incident); // The result is the caller's.
// False if the text is damaged. The incident is then left without stacks, but usable.
bool evidence_decode(const char *text, struct incident *incident);

struct skimmed {
	// Equal where the culprit is the same function and, if that has no name, was called the
	// same way from the nearest that has.
	uint64_t culprit_hash;
	bool is_backlog;
	bool was_decoded; // The text was not laid out as evidence_encode does it, and took longer.
};

typedef VEC(struct skimmed) skimmed_vec;

// Who is to blame, at a small part of the cost of evidence_decode.
struct skimmed evidence_skim(const char *text);
