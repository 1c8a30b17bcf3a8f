#include "guard/inspect/tiebreak.h"

static bool keys_hold_most(const struct profile *profile, const struct ballot *ballot,
			   const struct samples *samples)
{
	for (uint32_t guard = 0; guard < profile->guards.count; guard++) {
		uint64_t key = location_key(profile->guards.items[guard].start);
		if (votes_have(&ballot->needs, guard) &&
		    samples_share_beneath(samples, profile, &(u64_vec){ &key, 1 }) <= 0.5)
			return false;
	}
	return true;
}

uint32_t tiebreak_by_stacks(const struct profile *profile, const struct rules *rules,
			    uint32_t elected, const struct votes *fired,
			    const struct samples *samples)
{
	const struct class_rule *winner = &rules->classes[elected];
	if (elected >= rules->type_count || keys_hold_most(profile, &winner->ballot, samples))
		return elected;
	for (uint32_t i = 0; i < rules->type_count; i++) {
		const struct class_rule *rival = &rules->classes[i];
		if (rival->loop == winner->loop && ballot_admits(&rival->ballot, fired) &&
		    rules_tally(rival, fired) == rules_tally(winner, fired) &&
		    keys_hold_most(profile, &rival->ballot, samples))
			return i;
	}
	return elected;
}
