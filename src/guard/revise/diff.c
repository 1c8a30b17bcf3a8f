#include "guard/revise/diff.h"

#include <math.h>

enum { MOST_STORE_TYPES = 2000 };

#define LEAST_OVERLAP 0.6

struct timings timings_of_profile(const struct profile *profile)
{
	struct timings timings = { .profile = profile };
	VEC_EACH(type, &profile->types) {
		struct timed_type *timed = vec_push(&timings.types, { xstrdup(type->name) });
		VEC_EACH(bucket, &type->latencies)
			vec_push(&timed->latencies, *bucket);
		// A type that ran only while it was traced does have a histogram, which is empty.
		timed->lacks_histogram = !timed->latencies.count && type->timing.samples &&
					 type->timing.basis != BASIS_TRACED;
	}
	return timings;
}

static void take_latency(int64_t run, const char *name, struct latency_bucket bucket, void *context)
{
	struct timings *timings = context;
	VEC_EACH(type, &timings->types) {
		if (strcmp(type->name, name) == 0) {
			latencies_add(&type->latencies, bucket);
			return;
		}
	}
	// One past the limit shows that it was passed.
	if (timings->types.count <= MOST_STORE_TYPES)
		latencies_add(&vec_push(&timings->types, { xstrdup(name) })->latencies, bucket);
}

struct error *timings_of_store(const struct store *store, struct timings *zeroed)
{
	struct error *err = store_each_latency(store, take_latency, zeroed);
	if (!err && zeroed->types.count > MOST_STORE_TYPES)
		return error_hint(error_new("the store %s has more than %d types", store->path,
					    MOST_STORE_TYPES),
				  "Give each program and build a store of its own.");
	return err;
}

void timings_free(struct timings *timings)
{
	VEC_EACH(type, &timings->types) {
		free(type->name);
		vec_free(&type->latencies);
	}
	vec_free(&timings->types);
}

static const struct profile_type *learned(const struct timings *side, const struct timed_type *type)
{
	return &side->profile->types.items[type - side->types.items];
}

struct sides {
	const struct timings *old, *new;
	struct function_map functions; // Zeroed for stores.
};

// A name settles it, unless it is only an offset, which another build may give to other code.
// Otherwise two types must run much the same functions.
static double similarity(const struct sides *sides, const struct timed_type *old,
			 const struct timed_type *new)
{
	if (!sides->old->profile)
		return strcmp(old->name, new->name) == 0;
	const struct profile_type *before = learned(sides->old, old);
	const struct profile_type *after = learned(sides->new, new);
	double overlap = function_map_overlap(&sides->functions, before, after);
	bool shares_name = strcmp(before->name, after->name) == 0 ||
			   strcmp(before->learned_name ?: before->name,
				  after->learned_name ?: after->name) == 0;
	if (shares_name && (!strstr(before->name, "!0x") || overlap >= LEAST_OVERLAP))
		return 1 + overlap;
	// Kinds share much of their code, so it must run one of the guards that told this one.
	const profile_function_vec *guards = &sides->new->profile->guards;
	for (size_t i = 0; i < guards->count; i++) {
		uint64_t key = location_key(guards->items[i].start);
		if (votes_have(&after->ballot.needs, i) &&
		    !u64_set_has(&before->functions, map_get(&sides->functions.old_of_new, key)))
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

static void pair_types(const struct sides *sides, struct diff *diff)
{
	AUTO_VEC VEC(struct pairing) pairings = { 0 };
	const struct timed_type *old = sides->old->types.items, *new = sides->new->types.items;
	for (size_t i = 0; i < sides->new->types.count; i++) {
		vec_push(&diff->types, { .new = &new[i] });
		for (size_t j = 0; j < sides->old->types.count; j++) {
			double closeness = similarity(sides, &old[j], &new[i]);
			if (closeness > 0)
				vec_push(&pairings, { closeness, .old = j, .new = i });
		}
	}
	vec_sort(&pairings, closest_first);
	AUTO_FREE bool *is_taken = xcalloc(sides->old->types.count, sizeof(*is_taken));
	VEC_EACH(pairing, &pairings) {
		struct compared_type *type = &diff->types.items[pairing->new];
		if (!is_taken[pairing->old] && !type->old) {
			type->old = &old[pairing->old];
			is_taken[pairing->old] = true;
		}
	}
	for (size_t j = 0; j < sides->old->types.count; j++)
		if (!is_taken[j])
			vec_push(&diff->types, { .old = &old[j] });
}

// Code that changed is suspect only in a type that regressed, and if no steady type runs it too.
static void find_path_changes(const struct sides *sides, struct diff *diff)
{
	AUTO_VEC u64_vec steady = { 0 };
	VEC_EACH(type, &diff->types)
		if (type->shift.verdict == SHIFT_SAME || type->shift.verdict == SHIFT_FASTER)
			VEC_EACH(key, &learned(sides->new, type->new)->functions)
				vec_push(&steady, *key);
	u64_vec_make_set(&steady);
	VEC_EACH(type, &diff->types) {
		if (!type->old || !type->new || isnan(type->shift.median.value))
			continue;
		type->changes =
			path_changes_find(&sides->functions, learned(sides->old, type->old),
					  learned(sides->new, type->new),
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

struct diff diff_make(const struct timings *old, const struct timings *new,
		      struct shift_rules rules)
{
	struct diff diff = { .rules = rules };
	struct sides sides = { old, new };
	if (old->profile)
		sides.functions = function_map_of(old->profile, new->profile);
	pair_types(&sides, &diff);
	AUTO_VEC VEC(struct shift) shifts = { 0 };
	VEC_EACH(type, &diff.types)
		vec_push(&shifts, { type->old ? &type->old->latencies : NULL,
				    type->new ? &type->new->latencies : NULL });
	diff.common = shifts_judge(shifts.items, shifts.count, rules);
	for (size_t i = 0; i < shifts.count; i++) {
		struct compared_type *type = &diff.types.items[i];
		type->shift = shifts.items[i];
		if (type->old && type->new &&
		    (type->old->lacks_histogram || type->new->lacks_histogram)) {
			type->shift.verdict = SHIFT_NO_HISTOGRAM;
			diff.without_histogram++;
		}
		diff.regressions += shift_is_regression(&shifts.items[i]);
	}
	if (old->profile)
		find_path_changes(&sides, &diff);
	map_free(&sides.functions.old_of_new);
	vec_sort(&diff.types, regressions_first);
	return diff;
}

void diff_free(struct diff *diff)
{
	VEC_EACH(type, &diff->types)
		path_changes_free(&type->changes);
	vec_free(&diff->types);
}
