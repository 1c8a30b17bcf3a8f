#include "revise/diff.h"

#include <math.h>

enum { MOST_STORE_TYPES = 2000 };

#define LEAST_OVERLAP 0.6

// An older profile has no histogram, so its times are taken to be log-normal.
static latency_vec imagine_latencies(const struct timing *timing)
{
	const double z_of_p99 = 2.326, step = 0.25;
	latency_vec latencies = { 0 };
	double median = (double)MAX(timing->median_ns, 1),
	       sigma = fmin(fmax(log((double)timing->p99_ns / median) / z_of_p99, 0.1), 2);
	for (int i = -12; i < 12; i++) {
		double from = i * step, to = from + step,
		       share = (erf(to / M_SQRT2) - erf(from / M_SQRT2)) / 2;
		latencies_add(&latencies,
			      (struct latency_bucket){ llround(median * exp(sigma * from)),
						       llround(median * exp(sigma * to)),
						       llround(share * (double)timing->samples) });
	}
	return latencies;
}

struct timings timings_of_profile(const struct profile *profile)
{
	struct timings timings = { .profile = profile };
	VEC_EACH(type, &profile->types) {
		struct timed_type *timed = vec_push(&timings.types, { xstrdup(type->name) });
		VEC_EACH(bucket, &type->latencies)
			vec_push(&timed->latencies, *bucket);
		// Times that were taken while tracing compare with no others.
		if (!timed->latencies.count && type->timing.basis != BASIS_TRACED)
			timed->latencies = imagine_latencies(&type->timing);
	}
	return timings;
}

static void take_latency(int64_t run, const char *name, struct latency_bucket bucket, void *context)
{
	struct timings *timings = context;
	struct timed_type *found = NULL;
	VEC_EACH(type, &timings->types)
		found = strcmp(type->name, name) == 0 ? type : found;
	if (!found && timings->types.count <= MOST_STORE_TYPES)
		found = vec_push(&timings->types, { xstrdup(name) });
	if (found)
		latencies_add(&found->latencies, bucket);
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
	struct lineage lineage; // Zeroed for stores.
};

// A name settles it, unless it is only an offset, which another build may give to other code.
// Otherwise two types must run much the same functions.
static double affinity(const struct sides *sides, const struct timed_type *old,
		       const struct timed_type *new)
{
	if (!sides->old->profile)
		return strcmp(old->name, new->name) == 0;
	const struct profile_type *before = learned(sides->old, old),
				  *after = learned(sides->new, new);
	double overlap = lineage_overlap(&sides->lineage, before, after);
	bool shares_name = strcmp(before->name, after->name) == 0 ||
			   strcmp(before->learned_name ?: before->name,
				  after->learned_name ?: after->name) == 0;
	if (shares_name && (!strstr(before->name, "!0x") || overlap >= LEAST_OVERLAP))
		return 1 + overlap;
	// Kinds share much of their code, so it must run one of the guards that told this one.
	VEC_EACH(guard, &sides->new->profile->guards)
		if (votes_have(&after->ballot.needs, guard - sides->new->profile->guards.items) &&
		    !u64_set_has(&before->functions,
				 map_get(&sides->lineage.ancestors, location_key(guard->start))))
			return 0;
	return overlap >= LEAST_OVERLAP ? overlap : 0;
}

struct pairing {
	double affinity;
	size_t old, new;
};

static int closest_first(const void *left, const void *right)
{
	const struct pairing *a = left, *b = right;
	return COMPARE(b->affinity, a->affinity) ?: COMPARE(a->new, b->new) ?: COMPARE(a->old, b->old);
}

static void pair_types(const struct sides *sides, struct diff *diff)
{
	AUTO_VEC VEC(struct pairing) pairings = { 0 };
	for (size_t new = 0; new < sides->new->types.count; new ++) {
		const struct timed_type *type = &sides->new->types.items[new];
		vec_push(&diff->types, { .new = type });
		for (size_t old = 0; old < sides->old->types.count; old++) {
			struct pairing pairing = {
				affinity(sides, &sides->old->types.items[old], type), old, new
			};
			if (pairing.affinity > 0)
				vec_push(&pairings, pairing);
		}
	}
	vec_sort(&pairings, closest_first);
	AUTO_FREE bool *is_taken = xcalloc(sides->old->types.count, sizeof(*is_taken));
	VEC_EACH(pairing, &pairings) {
		if (!is_taken[pairing->old] && !diff->types.items[pairing->new].old) {
			diff->types.items[pairing->new].old =
				&sides->old->types.items[pairing->old];
			is_taken[pairing->old] = true;
		}
	}
	for (size_t old = 0; old < sides->old->types.count; old++)
		if (!is_taken[old])
			vec_push(&diff->types, { .old = &sides->old->types.items[old] });
}

// Code that changed is suspect only in a type that regressed, and if no steady type runs it too.
static void find_leads(const struct sides *sides, struct diff *diff)
{
	AUTO_VEC u64_vec cleared = { 0 };
	VEC_EACH(type, &diff->types)
		if (type->shift.verdict == SHIFT_SAME || type->shift.verdict == SHIFT_FASTER)
			VEC_EACH(key, &learned(sides->new, type->new)->functions)
				vec_push(&cleared, *key);
	u64_vec_make_set(&cleared);
	VEC_EACH(type, &diff->types)
		if (type->old && type->new && type->shift.verdict != SHIFT_TOO_FEW)
			type->leads =
				leads_find(&sides->lineage, learned(sides->old, type->old),
					   learned(sides->new, type->new),
					   shift_is_regression(&type->shift) ? &cleared : NULL);
}

static int regressions_first(const void *left, const void *right)
{
	const struct compared_type *a = left, *b = right;
	return COMPARE(shift_is_regression(&b->shift), shift_is_regression(&a->shift)) ?: COMPARE(MAX(a->shift.verdict, SHIFT_FASTER), MAX(b->shift.verdict, SHIFT_FASTER)) ?: strcmp((a->new ?: a->old)->name, (b->new ?: b->old)->name);
}

struct diff diff_make(const struct timings *old, const struct timings *new,
		      struct shift_rules rules)
{
	struct diff diff = { .rules = rules };
	struct sides sides = { old, new };
	if (old->profile)
		sides.lineage = lineage_trace(old->profile, new->profile);
	pair_types(&sides, &diff);
	AUTO_VEC VEC(struct shift) shifts = { 0 };
	VEC_EACH(type, &diff.types)
		vec_push(&shifts, { type->old ? &type->old->latencies : NULL,
				    type->new ? &type->new->latencies : NULL });
	diff.common = shifts_judge(shifts.items, shifts.count, rules);
	for (size_t i = 0; i < shifts.count; i++) {
		diff.types.items[i].shift = shifts.items[i];
		diff.regressions += shift_is_regression(&shifts.items[i]);
	}
	if (old->profile)
		find_leads(&sides, &diff);
	map_free(&sides.lineage.ancestors);
	vec_sort(&diff.types, regressions_first);
	return diff;
}

void diff_free(struct diff *diff)
{
	VEC_EACH(type, &diff->types)
		leads_free(&type->leads);
	vec_free(&diff->types);
}
