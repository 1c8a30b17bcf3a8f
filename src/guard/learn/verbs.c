#include "guard/learn/verbs.h"

#include "model/incident.h"

// A thread that is ahead of its work has read the next request by the end of a unit.
#define LEAST_SHARE 0.75
enum { MOST_TALLIES = 8 * MAX_TYPES };

void verbs_free(verb_tallies *tallies)
{
	VEC_EACH(tally, tallies)
		free(tally->verb);
	vec_free(tallies);
}

void verbs_add(verb_tallies *tallies, uint32_t type, const char *verb)
{
	if (strchr(verb, ';')) // Of a pipeline, the unit served only one.
		return;
	VEC_EACH(tally, tallies) {
		if (tally->type == type && strcmp(tally->verb, verb) == 0) {
			tally->count++;
			return;
		}
	}
	if (tallies->count < MOST_TALLIES)
		vec_push(tallies, { type, 1, xstrdup(verb) });
}

void verbs_name_types(const verb_tallies *tallies, struct profile *profile)
{
	uint32_t totals[MAX_TYPES] = { 0 };
	VEC_EACH(tally, tallies)
		if (tally->type < profile->types.count)
			totals[tally->type] += tally->count;
	VEC_EACH(tally, tallies) {
		if (tally->type >= profile->types.count || !verb_is_known(tally->verb) ||
		    tally->count < LEAST_SHARE * totals[tally->type])
			continue;
		struct profile_type *type = &profile->types.items[tally->type];
		AUTO_FREE char *function = type->name;
		type->name = xasprintf("%s:%s", tally->verb, function);
	}
}
