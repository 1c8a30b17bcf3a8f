#include "guard/revise/refine.h"

#include "base/text.h"
#include "guard/learn/timing.h"
#include "guard/revise/accept.h"

#include <math.h>

enum { FEWEST_UNITS = 30 };

// A type is usually named after the guard that it needs, if no other type is.
static char *recall_name(const struct profile *profile, const struct profile_type *type)
{
	VEC_EACH(guard, &profile->guards)
		if (votes_have(&type->ballot.needs, guard - profile->guards.items) &&
		    profile_find_type(profile, guard->name) < 0)
			return xstrdup(guard->name);
	return NULL;
}

// `learn` took a time between p99 and the slowest, times its margin, and rounded up to two digits.
void refine_recall_edits(struct profile *profile)
{
	VEC_EACH(type, &profile->types) {
		const struct timing *timing = &type->timing;
		double margin = 2 + 6 / sqrt((double)MAX(timing->samples, 1));
		double floor_ns = (double)profile->floor_ns;
		double least = fmax(floor_ns, margin * (double)timing->p99_ns);
		double most = fmax(floor_ns, 1.1 * margin * (double)timing->max_ns);
		if (timing->basis == BASIS_FLOOR)
			least = most = floor_ns;
		type->learned_name = type->learned_name ?: recall_name(profile, type);
		if (!type->learned_threshold_ns)
			type->learned_threshold_ns =
				llround(fmin(fmax((double)timing->threshold_ns, least), most));
	}
}

// The shortest overrun that nobody accepted, whether it is an incident or is only in the histogram.
static int64_t shortest_unaccepted_ns(const struct history *history, int type, int64_t threshold_ns)
{
	int64_t shortest = INT64_MAX;
	VEC_EACH(overrun, &history->overruns)
		if (!overrun->accepted && overrun->type == type)
			shortest = MIN(shortest, overrun->elapsed_ns);
	VEC_EACH(bucket, &history->unaccepted[type]) {
		bool may_hold_one =
			(history->lacks_overruns ? bucket->to_ns : bucket->from_ns) >= threshold_ns;
		if (may_hold_one && bucket->from_ns < shortest)
			shortest = MAX(bucket->from_ns, MIN(threshold_ns, shortest));
	}
	return shortest;
}

// A loop's limit on backlogs follows its lowest threshold.
static bool hides_backlog(const struct profile *profile, const struct history *history,
			  uint32_t loop, int64_t old_limit_ns)
{
	VEC_EACH(overrun, &history->overruns)
		if (overrun->is_backlog && !overrun->accepted &&
		    overrun->elapsed_ns >= old_limit_ns &&
		    overrun->elapsed_ns < profile_backlog_limit_ns(profile, loop))
			return true;
	return false;
}

static struct timing timing_of_latencies(const latency_vec *latencies, int64_t floor_ns)
{
	uint64_t counts[BUCKET_COUNT] = { 0 };
	VEC_EACH(bucket, latencies)
		counts[bucket_of((bucket->from_ns + bucket->to_ns) / 2)] += bucket->count;
	struct timing timing = timing_of(counts, 1, floor_ns);
	timing.median_ns = llround(latencies_quantile_ns(latencies, 0.5));
	timing.p99_ns = llround(latencies_quantile_ns(latencies, 0.99));
	timing.max_ns = llround(latencies_quantile_ns(latencies, 1));
	return timing;
}

static int shortest_first(const void *left, const void *right)
{
	const struct latency_bucket *a = left, *b = right;
	return COMPARE(a->from_ns, b->from_ns) ?: COMPARE(a->to_ns, b->to_ns);
}

static bool is_near(int64_t ns, int64_t other_ns)
{
	return llabs(ns - other_ns) <= ns / 100 + 1;
}

// Each run measures its clock afresh, so its buckets differ a little from those of the last. Unless
// they were merged, the profile would grow with every run in the store.
static void keep_latencies(struct profile_type *type, latency_vec *buckets)
{
	vec_sort(buckets, shortest_first);
	type->latencies.count = 0;
	struct latency_bucket *last = NULL;
	VEC_EACH(bucket, buckets) {
		if (last && is_near(last->from_ns, bucket->from_ns) &&
		    is_near(last->to_ns, bucket->to_ns) &&
		    last->count + bucket->count <= MOST_IN_BUCKET)
			last->count += bucket->count;
		else
			last = vec_push(&type->latencies, *bucket);
	}
}

static void move_threshold(struct profile *profile, struct profile_type *type,
			   const struct history *history, int64_t wanted_ns, int64_t unaccepted_ns,
			   change_vec *changes)
{
	int64_t old_ns = type->timing.threshold_ns;
	int64_t backlog_ns = profile_backlog_limit_ns(profile, type->loop);
	// Well below such an overrun, since its like may be a little quicker next time.
	type->timing.threshold_ns = MIN(wanted_ns, MAX(old_ns, unaccepted_ns / 2));
	if (hides_backlog(profile, history, type->loop, backlog_ns))
		type->timing.threshold_ns = old_ns;
	int64_t new_ns = type->learned_threshold_ns = type->timing.threshold_ns;
	struct change *change;
	if (new_ns == wanted_ns)
		change = changes_add(changes, CHANGE_THRESHOLD, type->name,
				     "threshold %s -> %s, from %s units", DURATION((double)old_ns),
				     DURATION((double)new_ns), COUNT(type->timing.samples));
	else if (new_ns != old_ns)
		change = changes_add(
			changes, CHANGE_THRESHOLD, type->name,
			"threshold %s -> %s; %s would come too near an overrun that nobody accepted",
			DURATION((double)old_ns), DURATION((double)new_ns),
			DURATION((double)wanted_ns));
	else
		change = changes_add(
			changes, CHANGE_KEPT, type->name,
			"threshold stays at %s; %s could hide overruns that nobody accepted",
			DURATION((double)old_ns), DURATION((double)wanted_ns));
	change->old_ns = old_ns;
	change->new_ns = new_ns;
}

static void recalibrate(struct profile *profile, int index, const struct history *history,
			change_vec *changes)
{
	struct profile_type *type = &profile->types.items[index];
	int64_t old_ns = type->timing.threshold_ns;
	int64_t unaccepted_ns = shortest_unaccepted_ns(history, index, old_ns);
	AUTO_VEC latency_vec healthy = { 0 };
	VEC_EACH(bucket, &history->latencies[index])
		if (bucket->to_ns <= MIN(old_ns, unaccepted_ns))
			vec_push(&healthy, *bucket);
	if (latencies_total(&healthy) < FEWEST_UNITS)
		return;
	struct timing timing = timing_of_latencies(&healthy, profile->floor_ns);
	int64_t wanted_ns = timing.threshold_ns;
	timing.threshold_ns = old_ns;
	// Its rare slow units were accepted, and must not be forgotten for want of new ones.
	if (type->timing.basis == BASIS_ACCEPTED) {
		wanted_ns = MAX(wanted_ns, old_ns);
		timing.basis = BASIS_ACCEPTED;
	}
	type->timing = timing;
	keep_latencies(type, &healthy);
	if (wanted_ns == old_ns)
		return;
	if (type->is_muted || old_ns != type->learned_threshold_ns)
		changes_add(changes, CHANGE_KEPT, type->name,
			    "threshold stays at %s, as it was %s by hand; the store suggests %s",
			    DURATION((double)old_ns), type->is_muted ? "muted" : "set",
			    DURATION((double)wanted_ns));
	else
		move_threshold(profile, type, history, wanted_ns, unaccepted_ns, changes);
}

// The next rename must not cut a type off from the stores that know it by this one.
static void remember_name(struct profile_type *type)
{
	bool is_known = !type->learned_name || strcmp(type->name, type->learned_name) == 0;
	VEC_EACH(name, &type->former_names)
		is_known |= strcmp(*name, type->name) == 0;
	if (!is_known)
		vec_push(&type->former_names, xstrdup(type->name));
}

static bool has_namesake(const struct profile *profile, const struct profile_type *type)
{
	VEC_EACH(other, &profile->types)
		if (other != type && strcmp(other->name, type->name) == 0)
			return true;
	return false;
}

void refine_profile(struct profile *profile, const struct history *history,
		    const struct build_paths *where, bool may_raise, change_vec *changes)
{
	int64_t untyped_ns[MAX_LOOPS] = { 0 }, unaccepted_ns[MAX_TYPES];
	for (uint32_t i = 0; i < profile->loops.count; i++)
		untyped_ns[i] = profile_untyped_threshold_ns(profile, i);
	VEC_EACH(name, &history->unknown_names)
		changes_add(
			changes, CHANGE_NOTE, NULL,
			"the store has a type %s, which the profile lacks; if it was renamed, list that name in its \"former_names\"",
			*name);
	for (int i = 0; i < (int)profile->types.count; i++) {
		struct profile_type *type = &profile->types.items[i];
		unaccepted_ns[i] = shortest_unaccepted_ns(history, i, type->timing.threshold_ns);
		remember_name(type);
		if (has_namesake(profile, type))
			changes_add(
				changes, CHANGE_NOTE, type->name,
				"left as it is: another type has its name, so the store mixes their times");
		else
			recalibrate(profile, i, history, changes);
	}
	accept_incidents(profile, history,
			 &(struct accept_options){ where, may_raise, unaccepted_ns }, changes);
	// Untyped units get the median of the thresholds, which must not rise on others' account.
	for (uint32_t i = 0; i < profile->loops.count; i++)
		if (profile_untyped_threshold_ns(profile, i) > untyped_ns[i])
			profile->loops.items[i].untyped_threshold_ns = untyped_ns[i];
}
