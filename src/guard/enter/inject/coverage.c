#include "guard/enter/inject/coverage.h"

#include "binary/elf/system.h"

static bool is_in_libc(const struct profile *profile, struct location at)
{
	return system_is_libc(profile->modules.items[at.module].path);
}

bool coverage_loop_is_hidden(const struct profile *profile, const struct profile_loop *loop)
{
	bool is_hidden = false;
	VEC_EACH(wait, &loop->waits)
		is_hidden |= wait->frame_count && is_in_libc(profile, wait->frames[0].returns_to);
	VEC_EACH(marker, &loop->markers)
		VEC_EACH(callee, &marker->callees)
			is_hidden |= is_in_libc(profile, callee->start);
	return is_hidden;
}

size_t coverage_drop_hidden_loops(struct profile *profile)
{
	size_t remaining = profile->loops.count;
	VEC_EACH(loop, &profile->loops) {
		if (!coverage_loop_is_hidden(profile, loop))
			continue;
		remaining--;
		loop->waits.count = 0;
		VEC_EACH(marker, &loop->markers)
			profile_marker_free(marker);
		loop->markers.count = 0;
	}
	return remaining;
}

bool coverage_waits_for_terminal(const struct profile *profile)
{
	VEC_EACH(loop, &profile->loops)
		VEC_EACH(wait, &loop->waits)
			if (!wait->frame_count)
				return true;
	return false;
}

struct module_coverage coverage_of_module(const struct profile *profile, uint32_t module)
{
	struct module_coverage coverage = { 0 };
	VEC_EACH(loop, &profile->loops)
		VEC_EACH(marker, &loop->markers)
			VEC_EACH(callee, &marker->callees)
				coverage.markers += callee->start.module == module;
	for (unsigned i = 0; i < profile->guards.count; i++) {
		if (profile->guards.items[i].start.module == module) {
			coverage.guards++;
			votes_add(&coverage.votes, i);
		}
	}
	return coverage;
}

bool coverage_type_needs(const struct profile_type *type, const struct module_coverage *coverage)
{
	for (unsigned i = 0; i < MAX_GUARDS; i++)
		if (votes_have(&type->ballot.needs, i) && votes_have(&coverage->votes, i))
			return true;
	return false;
}
