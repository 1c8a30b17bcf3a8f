// Finds the verb that each type serves, to put in its name.
#pragma once
#include "model/profile/profile.h"

struct verb_tally {
	uint32_t type, count;
	char *verb;
};

typedef VEC(struct verb_tally) verb_tallies;

void verbs_free(verb_tallies *tallies);
void verbs_add(verb_tallies *tallies, uint32_t type, const char *verb);
// A type whose requests nearly all had one verb becomes VERB:name.
void verbs_name_types(const verb_tallies *tallies, struct profile *profile);
