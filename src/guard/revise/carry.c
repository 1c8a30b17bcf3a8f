#include "guard/revise/carry.h"

#include "arch/frame.h"
#include "base/notice.h"
#include "base/text.h"
#include "guard/revise/moves.h"

#include <math.h>

#define GONE UINT32_MAX
#define ONCE_TOLERANCE 0.02 // In calls for each unit.

struct carrier {
	struct profile *profile;
	struct moves moves;
	change_vec *changes;
	uint32_t loops[MAX_LOOPS], guards[MAX_GUARDS]; // Their new numbers, or GONE.
	u64_vec lost_callees;			       // Of markers, in the old build.
};

static void carry_set(const struct moves *moves, u64_vec *keys)
{
	vec_keep_if(key, keys, moves_function(moves, key));
	u64_vec_make_set(keys);
}

static bool carry_entry(struct carrier *carrier, struct profile_function *function)
{
	if (!moves_entry(&carrier->moves, &function->start))
		return false;
	function->name = moves_relabel(&carrier->moves, function->start, function->name);
	return true;
}

static bool carry_marker(struct carrier *carrier, struct profile_marker *marker)
{
	bool has_site = moves_site(&carrier->moves, &marker->returns_to);
	size_t kept = 0;
	VEC_EACH(callee, &marker->callees) {
		uint64_t old_key = location_key(callee->start);
		if (has_site && carry_entry(carrier, callee)) {
			marker->callees.items[kept++] = *callee;
			continue;
		}
		changes_add(
			carrier->changes, CHANGE_LOST, NULL,
			"the marker where %s calls %s was not surely found, so no unit starts there",
			marker->caller, callee->name);
		vec_push(&carrier->lost_callees, old_key);
		free(callee->name);
	}
	marker->callees.count = kept;
	if (kept && marker->returns_to.address) {
		struct location call = { marker->returns_to.module,
					 arch_call_site(marker->returns_to.address) };
		marker->caller = moves_relabel(&carrier->moves, call, marker->caller);
	}
	return kept;
}

// A stack that passes through no home is dismissed, so it is all of them or none.
static void carry_homes(struct carrier *carrier, profile_function_vec *homes)
{
	bool has_all = true;
	VEC_EACH(home, homes) {
		uint64_t key = location_key(home->start);
		has_all &= moves_function(&carrier->moves, &key);
		home->start = location_of_key(key);
		home->name = moves_relabel(&carrier->moves, home->start, home->name);
	}
	if (!has_all)
		profile_functions_free(homes);
}

// With an idle wait missing, every pause between requests would be an incident.
static bool carry_loop(struct carrier *carrier, struct profile_loop *loop)
{
	AUTO_FREE char *name =
		xstrdup(loop->homes.count ? loop->homes.items[0].name : "the program");
	VEC_EACH(wait, &loop->waits) {
		if (!moves_wait(&carrier->moves, wait)) {
			changes_add(
				carrier->changes, CHANGE_LOST, NULL,
				"the loop in %s must be learned again: its idle %s was not surely found",
				name, call_name(wait->call));
			return false;
		}
	}
	size_t before = loop->markers.count, kept = 0;
	VEC_EACH(marker, &loop->markers) {
		if (carry_marker(carrier, marker))
			loop->markers.items[kept++] = *marker;
		else
			profile_marker_free(marker);
	}
	loop->markers.count = kept;
	if (before && !kept) {
		changes_add(carrier->changes, CHANGE_LOST, NULL,
			    "the loop in %s must be learned again: it has no marker left", name);
		return false;
	}
	carry_homes(carrier, &loop->homes);
	return true;
}

static void carry_loops(struct carrier *carrier)
{
	struct profile *profile = carrier->profile;
	uint32_t kept = 0;
	for (size_t i = 0; i < profile->loops.count; i++) {
		bool is_carried = carry_loop(carrier, &profile->loops.items[i]);
		carrier->loops[i] = is_carried ? kept : GONE;
		if (is_carried)
			profile->loops.items[kept++] = profile->loops.items[i];
		else
			profile_loop_free(&profile->loops.items[i]);
	}
	profile->loops.count = kept;
	u64_vec_make_set(&carrier->lost_callees);
}

static struct votes renumber(const struct carrier *carrier, const struct votes *old)
{
	struct votes new = { 0 };
	for (unsigned guard = 0; guard < carrier->profile->guards.count; guard++)
		if (votes_have(old, guard) && carrier->guards[guard] != GONE)
			votes_add(&new, carrier->guards[guard]);
	return new;
}

// Whether it ran the callee of a marker that was lost, and of none that is left.
static bool has_lost_its_marker(const struct carrier *carrier, struct profile_type *type)
{
	bool has_lost = false;
	VEC_EACH(key, &carrier->lost_callees)
		has_lost |= u64_set_has(&type->functions, *key);
	carry_set(&carrier->moves, &type->functions);
	VEC_EACH(marker, &carrier->profile->loops.items[type->loop].markers)
		VEC_EACH(callee, &marker->callees)
			has_lost &= !u64_set_has(&type->functions, location_key(callee->start));
	return has_lost;
}

static void carry_calls(const struct moves *moves, struct profile_type *type)
{
	vec_keep_if(call, &type->calls,
		    (!call->caller || moves_function(moves, &call->caller)) &&
			    moves_function(moves, &call->callee));
}

static bool lose_type(struct carrier *carrier, const struct profile_type *type, const char *what,
		      const char *name)
{
	changes_add(carrier->changes, CHANGE_LOST, type->name,
		    "must be learned again: its %s%s was not surely found", what, name);
	return false;
}

static bool carry_type(struct carrier *carrier, struct profile_type *type)
{
	const profile_function_vec *guards = &carrier->profile->guards;
	type->loop = carrier->loops[type->loop];
	if (type->loop == GONE)
		return lose_type(carrier, type, "loop", "");
	for (unsigned i = 0; i < guards->count; i++)
		if (votes_have(&type->ballot.needs, i) && carrier->guards[i] == GONE)
			return lose_type(carrier, type, "guard ", guards->items[i].name);
	type->ballot = (struct ballot){ renumber(carrier, &type->ballot.voters),
					renumber(carrier, &type->ballot.needs),
					renumber(carrier, &type->ballot.vetoes) };
	if (!votes_any(&type->ballot.voters))
		return lose_type(carrier, type, "guard", "");
	size_t before = type->functions.count;
	if (has_lost_its_marker(carrier, type))
		return lose_type(carrier, type, "marker", "");
	carry_calls(&carrier->moves, type);
	changes_add(carrier->changes, CHANGE_CARRIED, type->name,
		    "carried, with its threshold of %s and %zu of its %zu functions",
		    DURATION((double)type->timing.threshold_ns), type->functions.count, before);
	return true;
}

// The only type that ran the function, or NULL.
static const struct profile_type *sole_runner(const struct profile *profile, uint64_t key)
{
	const struct profile_type *found = NULL;
	size_t count = 0;
	VEC_EACH(type, &profile->types) {
		if (u64_set_has(&type->functions, key)) {
			found = type;
			count++;
		}
	}
	return count == 1 ? found : NULL;
}

static bool is_guarded(const struct carrier *carrier, struct location start)
{
	for (size_t i = 0; i < carrier->profile->guards.count; i++)
		if (carrier->guards[i] != GONE &&
		    location_key(carrier->profile->guards.items[i].start) == location_key(start))
			return true;
	return false;
}

// Another function will do as well as a guard if the type alone called it, once in each unit.
static bool find_stand_in(struct carrier *carrier, const struct profile_type *type, uint32_t module,
			  bool is_inner, struct location *out)
{
	const struct profile *profile = carrier->profile;
	VEC_EACH(call, &type->calls) {
		*out = location_of_key(call->callee);
		if (out->module != module || fabs(call->per_unit - 1) > ONCE_TOLERANCE ||
		    sole_runner(profile, call->callee) != type)
			continue;
		bool has_own_caller = sole_runner(profile, call->caller) == type;
		if (has_own_caller == is_inner && moves_entry(&carrier->moves, out) &&
		    !is_guarded(carrier, *out))
			return true;
	}
	return false;
}

static bool replace_guard(struct carrier *carrier, struct profile_function *guard)
{
	const struct profile_type *type = sole_runner(carrier->profile, location_key(guard->start));
	if (!type)
		return false;
	// The outermost is the surest, so one that the types' common code calls is tried first.
	struct location start;
	if (!find_stand_in(carrier, type, guard->start.module, false, &start) &&
	    !find_stand_in(carrier, type, guard->start.module, true, &start))
		return false;
	AUTO_FREE char *old_name = xstrdup(guard->name);
	guard->start = start;
	guard->name = moves_relabel(&carrier->moves, start, guard->name);
	changes_add(carrier->changes, CHANGE_NOTE, type->name,
		    "its guard %s was not surely found, so %s, which it alone called, takes over",
		    old_name, guard->name);
	return true;
}

static void carry_guards_and_types(struct carrier *carrier)
{
	struct profile *profile = carrier->profile;
	uint32_t guard_count = 0, type_count = 0;
	for (size_t i = 0; i < profile->guards.count; i++)
		carrier->guards[i] = carry_entry(carrier, &profile->guards.items[i]) ? i : GONE;
	for (size_t i = 0; i < profile->guards.count; i++)
		if (carrier->guards[i] != GONE || replace_guard(carrier, &profile->guards.items[i]))
			carrier->guards[i] = guard_count++;
	VEC_EACH(type, &profile->types) {
		if (carry_type(carrier, type))
			profile->types.items[type_count++] = *type;
		else
			profile_type_free(type);
	}
	for (size_t i = 0; i < profile->guards.count; i++) {
		if (carrier->guards[i] == GONE)
			free(profile->guards.items[i].name);
		else
			profile->guards.items[carrier->guards[i]] = profile->guards.items[i];
	}
	profile->guards.count = guard_count;
	profile->types.count = type_count;
}

static void replace_module(struct profile_module *module, struct moved_module *moved,
			   const struct build_paths *where)
{
	bool was_surveyed = module->function_count > 0;
	free(module->path);
	*module = (struct profile_module){ builds_path(moved->image, where), moved->image->id };
	if (!was_surveyed)
		return;
	module->function_count = moved->functions.count;
	for (size_t i = 0; i < moved->functions.count; i++)
		module->refusals[moves_refusals(moved)[i]]++;
}

// This comes last, since every move rests on the old builds' landmarks.
static void replace_builds(struct carrier *carrier, const struct build_paths *where)
{
	struct profile *profile = carrier->profile;
	struct moved_module *moved = carrier->moves.modules.items;
	size_t kept = 0;
	VEC_EACH(landmark, &profile->landmarks) {
		if (moved[location_of_key(landmark->key).module].image)
			landmark_free(landmark);
		else
			profile->landmarks.items[kept++] = *landmark;
	}
	profile->landmarks.count = kept;
	for (size_t i = 0; i < profile->modules.count; i++)
		if (moved[i].image)
			replace_module(&profile->modules.items[i], &moved[i], where);
}

// Returns whether there are any.
static bool list_new_builds(const struct carrier *carrier, const struct build_paths *where)
{
	bool has_any = false;
	VEC_EACH(moved, &carrier->moves.modules) {
		if (!moved->image)
			continue;
		AUTO_FREE char *path = builds_path(moved->image, where);
		changes_add(carrier->changes, CHANGE_MODULE, NULL,
			    "%s is another build than the profile's", path);
		has_any = true;
	}
	return has_any;
}

static struct error *explain_failure(const struct carrier *carrier)
{
	const char *module = NULL, *loss = NULL;
	VEC_EACH(change, carrier->changes) {
		if (change->kind == CHANGE_MODULE && !module)
			module = change->text;
		if (change->kind == CHANGE_LOST)
			loss = change->text;
	}
	if (!carrier->profile->landmarks.count)
		loss = "the profile is too old to say how its guards may be found again";
	return error_hint(error_new("%s, and %s", module, loss),
			  "Make a new profile with 'perfguard learn'.");
}

struct error *carry_profile(struct profile *profile, const struct build_paths *where,
			    change_vec *changes)
{
	struct carrier carrier = { profile, moves_find(profile, where), changes };
	struct error *err = NULL;
	if (list_new_builds(&carrier, where)) {
		profile_drop_candidates(profile); // Their addresses are the old build's.
		carry_loops(&carrier);
		err = profile->loops.count ? NULL : explain_failure(&carrier);
		carry_guards_and_types(&carrier);
		carry_set(&carrier.moves, &profile->waiting_code);
		replace_builds(&carrier, where);
	}
	moves_free(&carrier.moves);
	vec_free(&carrier.lost_callees);
	return err;
}

struct error *carry_with_notice(struct profile *profile, const struct build_paths *where)
{
	CLEANUP(changes_free) change_vec changes = { 0 };
	size_t before = profile->types.count;
	struct error *err = carry_profile(profile, where, &changes);
	if (err || !changes.count)
		return err;
	AUTO_FREE char *message =
		xasprintf("%s; carried %zu of %zu type%s over", changes.items[0].text,
			  profile->types.count, before, text_plural(before));
	notice_with_detail(message,
			   "To save the result: perfguard refine -p PROFILE -o NEW --for PROGRAM");
	VEC_EACH(change, &changes)
		if (change->kind == CHANGE_LOST)
			notice("%s%s%s", change->type ?: "", change->type ? " " : "", change->text);
	return NULL;
}
