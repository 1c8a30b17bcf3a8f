#include "guard/revise/path_changes.h"

#include "guard/revise/builds.h"
#include "guard/revise/match.h"

enum { MOST_CHANGES = 20, DEEPEST_PATH = 64 };

// A workload varies a little from run to run.
#define LEAST_GROWTH 1.2
#define FEWEST_ADDED_CALLS 0.5
// A hash table's chains differ from run to run. Unless the type regressed, a function that is only
// called more often must add this share of all its calls.
#define LEAST_ADDED_SHARE 0.05

// The module has one build in both profiles, but perhaps another number.
static void map_same_build(struct function_map *functions, uint32_t new_module, uint32_t old_module)
{
	VEC_EACH(type, &functions->new->types) {
		VEC_EACH(key, &type->functions) {
			struct location at = location_of_key(*key);
			if (at.module != new_module)
				continue;
			at.module = old_module;
			*map_at(&functions->old_of_new, *key) = location_key(at);
		}
	}
}

static void map_other_build(struct function_map *functions, uint32_t new_module)
{
	const struct profile *old = functions->old, *new = functions->new;
	const char *path = new->modules.items[new_module].path;
	for (uint32_t i = 0; i < old->modules.count; i++) {
		// Two programs are compared whatever their names.
		bool are_programs = i == 0 && new_module == 0;
		bool are_libraries = i != 0 && new_module != 0;
		if (are_programs ||
		    (are_libraries && builds_share_name(old->modules.items[i].path, path)))
			match_functions(match_span(&new->landmarks, new_module),
					match_span(&old->landmarks, i), &functions->old_of_new);
	}
}

struct function_map function_map_of(const struct profile *old, const struct profile *new)
{
	struct function_map functions = { old, new };
	for (uint32_t i = 0; i < new->modules.count; i++) {
		int same = profile_find_module(old, &new->modules.items[i].id);
		if (same >= 0)
			map_same_build(&functions, i, same);
		else
			map_other_build(&functions, i);
	}
	return functions;
}

double function_map_overlap(const struct function_map *functions, const struct profile_type *old,
			    const struct profile_type *new)
{
	size_t shared = 0;
	VEC_EACH(key, &new->functions)
		shared += u64_set_has(&old->functions, map_get(&functions->old_of_new, *key));
	size_t all = old->functions.count + new->functions.count - shared;
	return shared ? (double)shared / (double)all : 0;
}

// One function's part in a type.
struct callee {
	uint64_t key;
	double calls;
	const struct profile_call *commonest;
};

typedef VEC(struct callee) callee_vec; // Sorted.

static callee_vec list_callees(const struct profile_type *type)
{
	callee_vec callees = { 0 };
	VEC_EACH(call, &type->calls)
		vec_push(&callees, { call->callee, call->per_unit, call });
	vec_sort(&callees, compare_u64);
	size_t kept = 0;
	VEC_EACH(callee, &callees) {
		if (!kept || callees.items[kept - 1].key != callee->key) {
			callees.items[kept++] = *callee;
			continue;
		}
		struct callee *sum = &callees.items[kept - 1];
		bool is_recursive = sum->commonest->caller == sum->key;
		if (is_recursive || (callee->commonest->caller != sum->key &&
				     callee->calls > sum->commonest->per_unit))
			sum->commonest = callee->commonest;
		sum->calls += callee->calls;
	}
	callees.count = kept;
	return callees;
}

static const struct callee *find_callee(const callee_vec *callees, uint64_t key)
{
	const struct callee *callee = vec_find_floor(callees, key);
	return callee && callee->key == key ? callee : NULL;
}

static char *label_of(const struct profile *profile, uint64_t key)
{
	const struct landmark *landmark = landmarks_find(&profile->landmarks, key);
	const char *path = profile->modules.items[location_of_key(key).module].path;
	return builds_label(path, landmark ? landmark->name : NULL, key);
}

static void add_path(struct path_change *change, const struct profile *profile,
		     const callee_vec *callees)
{
	AUTO_VEC u64_vec keys = { 0 };
	AUTO_MAP struct map seen = { 0 }; // Functions may call each other in a ring.
	const struct callee *at = find_callee(callees, change->function);
	while (at && keys.count < DEEPEST_PATH && !map_get(&seen, at->key)) {
		*map_at(&seen, at->key) = true;
		vec_push(&keys, at->key);
		at = find_callee(callees, at->commonest->caller);
	}
	for (size_t i = keys.count; i-- > 0;)
		vec_push(&change->path, label_of(profile, keys.items[i]));
}

static bool has_changed(const struct function_map *functions, uint64_t key)
{
	const struct landmark *new = landmarks_find(&functions->new->landmarks, key);
	const struct landmark *old =
		landmarks_find(&functions->old->landmarks, map_get(&functions->old_of_new, key));
	return old && new && old->shape != new->shape;
}

// Whether its caller's growth accounts for its own.
static bool follows(const struct path_change *change, const struct path_change *caller)
{
	return caller->kind == PATH_NEW ||
	       change->new_calls * caller->old_calls <
		       LEAST_GROWTH * change->old_calls * caller->new_calls;
}

// Each change that only follows from another gives its weight to that.
static void fold_followers(path_change_vec *changes, const callee_vec *callees)
{
	AUTO_MAP struct map places = { 0 };
	for (size_t i = 0; i < changes->count; i++)
		*map_at(&places, changes->items[i].function) = i + 1;
	VEC_EACH(change, changes) {
		struct path_change *top = change;
		for (int depth = 0; depth < DEEPEST_PATH; depth++) {
			uint64_t caller = find_callee(callees, top->function)->commonest->caller;
			uint64_t above = map_get(&places, caller);
			if (!above || !follows(top, &changes->items[above - 1]))
				break;
			top = &changes->items[above - 1];
		}
		double weight = change->weight;
		change->weight = 0;
		top->weight += weight;
	}
}

static int weightiest_first(const void *left, const void *right)
{
	const struct path_change *a = left, *b = right;
	if (a->weight != b->weight)
		return COMPARE(b->weight, a->weight);
	return COMPARE(b->new_calls, a->new_calls) ?: COMPARE(a->function, b->function);
}

path_change_vec path_changes_find(const struct function_map *functions,
				  const struct profile_type *old, const struct profile_type *new,
				  const u64_vec *steady)
{
	AUTO_VEC callee_vec before = list_callees(old), after = list_callees(new);
	AUTO_VEC path_change_vec grown = { 0 };
	path_change_vec changes = { 0 };
	VEC_EACH(callee, &after) {
		uint64_t old_key = map_get(&functions->old_of_new, callee->key);
		const struct callee *known = find_callee(&before, old_key);
		double old_calls = known ? known->calls : 0, added = callee->calls - old_calls;
		enum path_change_kind kind =
			u64_set_has(&old->functions, old_key) ? PATH_MORE_CALLS : PATH_NEW;
		if (before.count && added >= FEWEST_ADDED_CALLS &&
		    callee->calls >= LEAST_GROWTH * old_calls)
			vec_push(&grown, { kind, callee->key, old_calls, callee->calls, added });
		else if (steady && callee->calls >= FEWEST_ADDED_CALLS &&
			 !u64_set_has(steady, callee->key) && has_changed(functions, callee->key))
			vec_push(&changes,
				 { PATH_CHANGED_CODE, callee->key, old_calls, callee->calls });
	}
	fold_followers(&grown, &after);
	double least = 0;
	VEC_EACH(callee, &before)
		least += steady ? 0 : LEAST_ADDED_SHARE * callee->calls;
	VEC_EACH(change, &grown)
		if (change->weight > (change->kind == PATH_NEW ? 0 : least))
			vec_push(&changes, *change);
	vec_sort(&changes, weightiest_first);
	changes.count = MIN(changes.count, MOST_CHANGES);
	VEC_EACH(change, &changes)
		add_path(change, functions->new, &after);
	return changes;
}

void path_changes_free(path_change_vec *changes)
{
	VEC_EACH(change, changes)
		strings_free(&change->path);
	vec_free(changes);
}
