#include "guard/revise/diff.h"

#include <math.h>

enum { MOST_STORE_TYPES = 2000 };

#define LEAST_OVERLAP 0.6

// A type that ran only while it was traced does have a histogram, which is empty.
bool diff_lacks_histogram(const struct profile_type *type)
{
	return !type->latencies.count && type->timing.samples && type->timing.basis != BASIS_TRACED;
}

static void take_latency(int64_t run, const char *name, struct latency_bucket bucket, void *context)
{
	struct profile *profile = context;
	int type = profile_find_type(profile, name);
	if (type >= 0)
		latencies_add(&profile->types.items[type].latencies, bucket);
	else if (profile->types.count <= MOST_STORE_TYPES) // One more shows that it was passed.
		latencies_add(&vec_push(&profile->types, { xstrdup(name) })->latencies, bucket);
}

struct error *diff_read_store(const struct store *store, struct profile **out)
{
	AUTO(profile_free) struct profile *profile = xcalloc(1, sizeof(*profile));
	struct error *err = store_each_latency(store, take_latency, profile);
	if (err)
		return err;
	if (profile->types.count > MOST_STORE_TYPES)
		return error_hint(error_new("the store %s has more than %d types", store->path,
					    MOST_STORE_TYPES),
				  "Give each program and build a store of its own.");
	*out = take(&profile);
	return NULL;
}

// Training may show a verb in one run and not in another, as when the load is pipelined.
static bool is_same_name(const char *old, const char *new)
{
	return strcmp(type_without_verb(old), type_without_verb(new)) == 0;
}

// A name settles it, unless it is only an offset, which another build may give to other code.
// Otherwise two types must run much the same functions.
static double similarity(const struct function_map *functions, const struct profile_type *old,
			 const struct profile_type *new)
{
	if (!functions->old->modules.count) // Stores have only names.
		return is_same_name(old->name, new->name);
	double overlap = function_map_overlap(functions, old, new);
	bool shares_name =
		is_same_name(old->name, new->name) ||
		is_same_name(old->learned_name ?: old->name, new->learned_name ?: new->name);
	if (shares_name && (!strstr(old->name, "!0x") || overlap >= LEAST_OVERLAP))
		return 1 + overlap;
	// Kinds share much of their code, so it must run one of the guards that told this one.
	const profile_function_vec *guards = &functions->new->guards;
	for (size_t i = 0; i < guards->count; i++) {
		uint64_t key = location_key(guards->items[i].start);
		if (votes_have(&new->ballot.needs, i) &&
		    !u64_set_has(&old->functions, map_get(&functions->old_of_new, key)))
			return 0;
	}
	return overlap >= LEAST_OVERLAP ? overlap : 0;
}

struct pairing {
	double similarity;
	size_t old, new;
};

static int closest_first(const void *left, const void *right)
{
	const struct pairing *a = left, *b = right;
	if (a->similarity != b->similarity)
		return COMPARE(b->similarity, a->similarity);
	return COMPARE(a->new, b->new) ?: COMPARE(a->old, b->old);
}

static void pair_types(const struct function_map *functions, struct diff *diff)
{
	AUTO_VEC VEC(struct pairing) pairings = { 0 };
	const struct profile_type *old = functions->old->types.items,
				  *new = functions->new->types.items;
	for (size_t i = 0; i < functions->new->types.count; i++) {
		vec_push(&diff->types, { .new = &new[i] });
		for (size_t j = 0; j < functions->old->types.count; j++) {
			double closeness = similarity(functions, &old[j], &new[i]);
			if (closeness > 0)
				vec_push(&pairings, { closeness, .old = j, .new = i });
		}
	}
	vec_sort(&pairings, closest_first);
	AUTO_FREE bool *is_taken = xcalloc(functions->old->types.count, sizeof(*is_taken));
	VEC_EACH(pairing, &pairings) {
		struct compared_type *type = &diff->types.items[pairing->new];
		if (!is_taken[pairing->old] && !type->old) {
			type->old = &old[pairing->old];
			is_taken[pairing->old] = true;
		}
	}
	for (size_t j = 0; j < functions->old->types.count; j++)
		if (!is_taken[j])
			vec_push(&diff->types, { .old = &old[j] });
}

// Code that changed is suspect only in a type that regressed, and if no steady type runs it too.
static void find_path_changes(const struct function_map *functions, struct diff *diff)
{
	AUTO_VEC u64_vec steady = { 0 };
	VEC_EACH(type, &diff->types)
		if (type->shift.verdict == SHIFT_SAME || type->shift.verdict == SHIFT_FASTER)
			VEC_EACH(key, &type->new->functions)
				vec_push(&steady, *key);
	u64_vec_make_set(&steady);
	VEC_EACH(type, &diff->types) {
		if (!type->old || !type->new || isnan(type->shift.median.value))
			continue;
		type->changes =
			path_changes_find(functions, type->old, type->new,
					  shift_is_regression(&type->shift) ? &steady : NULL);
	}
}

// After the regressions come the other types that were compared, and then those that could not be.
static int place_in_list(const struct shift *shift)
{
	return shift_is_regression(shift) ? 0 : MAX(shift->verdict, SHIFT_FASTER);
}

static int regressions_first(const void *left, const void *right)
{
	const struct compared_type *a = left, *b = right;
	int order = place_in_list(&a->shift) - place_in_list(&b->shift);
	return order ?: strcmp((a->new ?: a->old)->name, (b->new ?: b->old)->name);
}

struct diff diff_make(const struct profile *old, const struct profile *new,
		      struct shift_rules rules)
{
	struct diff diff = { .rules = rules };
	struct function_map functions = function_map_of(old, new);
	pair_types(&functions, &diff);
	AUTO_VEC VEC(struct shift) shifts = { 0 };
	VEC_EACH(type, &diff.types)
		vec_push(&shifts, { type->old ? &type->old->latencies : NULL,
				    type->new ? &type->new->latencies : NULL });
	diff.common = shifts_judge(shifts.items, shifts.count, rules);
	for (size_t i = 0; i < shifts.count; i++) {
		struct compared_type *type = &diff.types.items[i];
		type->shift = shifts.items[i];
		if (type->old && type->new &&
		    (diff_lacks_histogram(type->old) || diff_lacks_histogram(type->new))) {
			type->shift.verdict = SHIFT_NO_HISTOGRAM;
			diff.without_histogram++;
		}
		diff.regressions += shift_is_regression(&shifts.items[i]);
	}
	find_path_changes(&functions, &diff);
	map_free(&functions.old_of_new);
	vec_sort(&diff.types, regressions_first);
	return diff;
}

void diff_free(struct diff *diff)
{
	VEC_EACH(type, &diff->types)
		path_changes_free(&type->changes);
	vec_free(&diff->types);
}
