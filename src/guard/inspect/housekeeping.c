#include "guard/inspect/housekeeping.h"

static bool is_in_every_type(const struct profile *profile, uint32_t loop, uint64_t function)
{
	VEC_EACH(type, &profile->types)
		if (type->loop == loop && !u64_set_has(&type->functions, function))
			return false;
	return true;
}

// Some loops only queue a request beneath the marker, and run it afterwards. Its type's own code
// then shows on the stack.
static void add_own_code(const struct profile *profile, const struct profile_type *type,
			 u64_vec *functions)
{
	VEC_EACH(function, &type->functions)
		if (!is_in_every_type(profile, type->loop, *function))
			vec_push(functions, *function);
	for (unsigned guard = 0; guard < profile->guards.count; guard++)
		if (votes_have(&type->ballot.needs, guard))
			vec_push(functions, location_key(profile->guards.items[guard].start));
}

bool housekeeping_held_unit(const struct profile *profile, uint32_t loop, uint32_t class,
			    const struct samples *samples)
{
	if (!profile->loops.items[loop].rule.starts_at_wait ||
	    2 * samples->whole_count <= samples->count)
		return false;
	AUTO_VEC u64_vec serving = { 0 };
	VEC_EACH(marker, &profile->loops.items[loop].markers)
		VEC_EACH(callee, &marker->callees)
			vec_push(&serving, location_key(callee->start));
	if (class < profile->types.count)
		add_own_code(profile, &profile->types.items[class], &serving);
	u64_vec_make_set(&serving);
	return samples_share_beneath(samples, profile, &serving) < 0.25;
}
