#include "guard/revise/match.h"

#include "abi/rules.h"

// Likeness is in points, of which there are 110.
enum {
	LEAST_LIKENESS = 55,
	LEAST_LEAD = 12,       // Over any other function of either build.
	LEAST_SHAPE_SIZE = 32, // Shorter code is too easily the same by chance.
	MOST_HOLDERS = 40,     // A trait that more functions share suggests no candidates.
	MOST_ROUNDS = 8,
};

// A trait is a mark, or having a paired function as callee or caller.
enum trait { TRAIT_MARK, TRAIT_CALLEE, TRAIT_CALLER, TRAIT_COUNT };

struct match_side {
	struct landmark_span span;
	uint32_t *partners; // The other side's index plus one, or 0.
	u64_vec *traits;    // A set for each.
};

struct holder {
	uint64_t trait, index;
};

struct matcher {
	struct match_side old, new;
	VEC(struct holder) holders; // Of the new side's traits, sorted.
};

struct ranking {
	uint32_t best; // An index plus one, or 0.
	uint32_t likeness, runner_up;
};

static size_t stem_length(const char *name)
{
	return strcspn(name, ".");
}

static bool share_stem(const char *a, const char *b)
{
	return stem_length(a) == stem_length(b) && memcmp(a, b, stem_length(a)) == 0;
}

// After a dot come the compiler's words and numbers. Only those for a piece of a function count.
uint64_t match_name_key(const struct landmark *landmark)
{
	const char *name = landmark->name ?: "";
	uint64_t hash = hash_mix(!!strstr(name, ".part"), strstr(name, ".cold") ? 2 : 4);
	for (size_t i = 0, length = stem_length(name); i < length; i++)
		hash = hash_mix(hash, (unsigned char)name[i]);
	return hash;
}

uint64_t match_shape_key(const struct landmark *landmark)
{
	return hash_mix(hash_mix(match_name_key(landmark), 1), landmark->shape);
}

struct landmark_span match_span(const landmark_vec *landmarks, uint32_t module)
{
	uint64_t base = location_key((struct location){ module });
	size_t first = base ? vec_count_up_to(landmarks, base - 1) : 0;
	size_t count = vec_count_up_to(landmarks, base | UINT32_MAX) - first;
	return (struct landmark_span){ count ? landmarks->items + first : NULL, count };
}

// Plus one, or 0.
static uint32_t index_of(const struct match_side *side, uint32_t address)
{
	uint64_t key = location_key(
		(struct location){ location_of_key(side->span.items->key).module, address });
	size_t count = vec_count_up_to(&side->span, key);
	return count && side->span.items[count - 1].key == key ? count : 0;
}

static struct match_side side_new(struct landmark_span span)
{
	return (struct match_side){ span, xcalloc(span.count, sizeof(uint32_t)),
				    xcalloc(span.count, sizeof(u64_vec)) };
}

static void side_free(struct match_side *side)
{
	for (size_t i = 0; i < side->span.count; i++)
		vec_free(&side->traits[i]);
	free(side->traits);
	free(side->partners);
}

static void matcher_free(struct matcher *matcher)
{
	side_free(&matcher->old);
	side_free(&matcher->new);
	vec_free(&matcher->holders);
}

static void pair(struct matcher *matcher, size_t old, size_t new)
{
	matcher->old.partners[old] = new + 1;
	matcher->new.partners[new] = old + 1;
}

static void pair_equals(struct matcher *matcher, uint64_t (*key_of)(const struct landmark *),
			bool (*is_telling)(const struct landmark *))
{
	AUTO_MAP struct map by_key = { 0 };
	for (size_t i = 0; i < matcher->new.span.count; i++)
		if (is_telling(&matcher->new.span.items[i]))
			*map_at(&by_key, key_of(&matcher->new.span.items[i])) = i + 1;
	for (size_t i = 0; i < matcher->old.span.count; i++) {
		const struct landmark *old = &matcher->old.span.items[i];
		uint64_t found = is_telling(old) ? map_get(&by_key, key_of(old)) : 0;
		if (found && !matcher->old.partners[i] && !matcher->new.partners[found - 1])
			pair(matcher, i, found - 1);
	}
}

static bool has_unique_name(const struct landmark *landmark)
{
	return landmark->has_own_name;
}

static bool has_unique_shape(const struct landmark *landmark)
{
	return landmark->has_own_shape && (landmark->name || landmark->size >= LEAST_SHAPE_SIZE);
}

static void add_trait(struct match_side *side, size_t function, enum trait kind, uint32_t value)
{
	vec_push(&side->traits[function], (uint64_t)kind << 32 | value);
}

// Both sides name a paired function by its index on the new side.
static void gather_traits(struct match_side *side, bool is_new)
{
	for (size_t i = 0; i < side->span.count; i++) {
		side->traits[i].count = 0;
		VEC_EACH(mark, &side->span.items[i].marks)
			add_trait(side, i, TRAIT_MARK, *mark);
	}
	for (size_t caller = 1; caller <= side->span.count; caller++) {
		VEC_EACH(address, &side->span.items[caller - 1].callees) {
			uint32_t callee = index_of(side, *address);
			if (!callee || callee == caller)
				continue;
			if (side->partners[callee - 1])
				add_trait(side, caller - 1, TRAIT_CALLEE,
					  is_new ? callee : side->partners[callee - 1]);
			if (side->partners[caller - 1])
				add_trait(side, callee - 1, TRAIT_CALLER,
					  is_new ? caller : side->partners[caller - 1]);
		}
	}
	for (size_t i = 0; i < side->span.count; i++)
		u64_vec_make_set(&side->traits[i]);
}

static void index_traits(struct matcher *matcher)
{
	gather_traits(&matcher->old, false);
	gather_traits(&matcher->new, true);
	matcher->holders.count = 0;
	for (size_t i = 0; i < matcher->new.span.count; i++)
		VEC_EACH(trait, &matcher->new.traits[i])
			vec_push(&matcher->holders, { *trait, i });
	vec_sort(&matcher->holders, compare_u64);
}

static uint32_t likeness_of(const struct matcher *matcher, size_t old, size_t new)
{
	const struct landmark *a = &matcher->old.span.items[old];
	const struct landmark *b = &matcher->new.span.items[new];
	if (a->name && b->name && !share_stem(a->name, b->name))
		return 0;
	const u64_vec *ours = &matcher->old.traits[old], *theirs = &matcher->new.traits[new];
	double shared = 0, least = 0, most = 0;
	bool shares[TRAIT_COUNT] = { 0 };
	VEC_EACH(trait, ours) {
		bool is_shared = u64_set_has(theirs, *trait);
		shared += is_shared;
		shares[*trait >> 32] |= is_shared;
	}
	for (size_t i = 0; i < MIX_SIZE; i++) {
		least += MIN(a->mix[i], b->mix[i]);
		most += MAX(a->mix[i], b->mix[i]);
	}
	// The half makes a single trait in common too little to outweigh different code.
	double of_both = shared / ((double)(ours->count + theirs->count) - shared + 0.5);
	double of_fewer = shared / ((double)MIN(ours->count, theirs->count) + 0.5);
	double sizes = (double)MIN(a->size, b->size) / MAX(a->size, b->size);
	bool is_between_same = shares[TRAIT_CALLER] && shares[TRAIT_CALLEE];
	return (uint32_t)(30 * of_both + 30 * of_fewer + 20 * least / MAX(most, 1) + 10 * sizes) +
	       20 * is_between_same;
}

// Looks among the functions that are not paired or, for rivals, among all but its own partner.
static struct ranking rank(const struct matcher *matcher, size_t old, bool seeks_rival)
{
	if (!matcher->holders.items)
		return (struct ranking){ 0 };
	AUTO_VEC u32_vec candidates = { 0 };
	VEC_EACH(trait, &matcher->old.traits[old]) {
		size_t first = *trait ? vec_count_up_to(&matcher->holders, *trait - 1) : 0;
		size_t end = vec_count_up_to(&matcher->holders, *trait);
		for (size_t i = first; i < end && end - first <= MOST_HOLDERS; i++)
			vec_push(&candidates, matcher->holders.items[i].index);
	}
	u32_vec_make_set(&candidates);
	struct ranking ranking = { 0 };
	VEC_EACH(candidate, &candidates) {
		uint32_t partner = matcher->new.partners[*candidate];
		if (seeks_rival ? partner == old + 1 : partner != 0)
			continue;
		uint32_t likeness = likeness_of(matcher, old, *candidate);
		if (likeness > ranking.likeness)
			ranking = (struct ranking){ *candidate + 1, likeness, ranking.likeness };
		else
			ranking.runner_up = MAX(ranking.runner_up, likeness);
	}
	return ranking;
}

// The old build's rival guards against a function that has gone, and left a look-alike behind.
static bool pair_most_similar(struct matcher *matcher)
{
	index_traits(matcher);
	AUTO_FREE struct ranking *suitors = xcalloc(matcher->new.span.count, sizeof(*suitors));
	for (size_t i = 0; i < matcher->old.span.count; i++) {
		struct ranking found =
			matcher->old.partners[i] ? (struct ranking){ 0 } : rank(matcher, i, false);
		if (!found.best)
			continue;
		struct ranking *suitor = &suitors[found.best - 1];
		if (found.likeness > suitor->likeness) {
			uint32_t other = MAX(found.runner_up, matcher->old.span.items[i].rival);
			*suitor = (struct ranking){ i + 1, found.likeness,
						    MAX(suitor->likeness, other) };
		} else {
			suitor->runner_up = MAX(suitor->runner_up, found.likeness);
		}
	}
	bool has_paired = false;
	for (size_t i = 0; i < matcher->new.span.count; i++) {
		if (suitors[i].likeness >= LEAST_LIKENESS &&
		    suitors[i].likeness >= (uint64_t)suitors[i].runner_up + LEAST_LEAD) {
			pair(matcher, suitors[i].best - 1, i);
			has_paired = true;
		}
	}
	return has_paired;
}

void match_functions(struct landmark_span old, struct landmark_span new, struct map *pairs)
{
	if (!old.count || !new.count)
		return;
	CLEANUP(matcher_free) struct matcher matcher = { side_new(old), side_new(new) };
	pair_equals(&matcher, match_name_key, has_unique_name);
	pair_equals(&matcher, match_shape_key, has_unique_shape);
	for (int round = 0; round < MOST_ROUNDS && pair_most_similar(&matcher); round++)
		continue;
	for (size_t i = 0; i < old.count; i++)
		if (matcher.old.partners[i])
			*map_at(pairs, old.items[i].key) =
				new.items[matcher.old.partners[i] - 1].key;
}

void match_find_rivals(struct landmark_span chosen, struct landmark_span whole)
{
	CLEANUP(matcher_free) struct matcher matcher = { side_new(chosen), side_new(whole) };
	for (size_t i = 0; i < chosen.count; i++)
		pair(&matcher, i, vec_count_up_to(&whole, chosen.items[i].key) - 1);
	index_traits(&matcher);
	for (size_t i = 0; i < chosen.count; i++)
		chosen.items[i].rival = rank(&matcher, i, true).likeness;
}

// One of a function's calls, in the new build's terms. `pairs` is NULL for the new build itself.
struct call_view {
	const struct landmark *function;
	const struct map *pairs;
};

static uint64_t callee_of(struct call_view view, size_t index)
{
	if (index >= view.function->calls.count)
		return 1;
	const struct landmark_call *call = &view.function->calls.items[index];
	uint64_t key = location_key(
		(struct location){ location_of_key(view.function->key).module, call->callee });
	if (!call->callee)
		return hash_mix(2, call->import);
	return view.pairs ? map_get(view.pairs, key) : key;
}

enum clue { CLUE_LEAD_IN, CLUE_NEIGHBOURS, CLUE_NONE, CLUE_COUNT };

static uint64_t call_key(struct call_view view, size_t index, enum clue clue)
{
	uint64_t key = hash_mix(1, callee_of(view, index));
	if (clue == CLUE_NEIGHBOURS)
		return hash_mix(hash_mix(key, callee_of(view, index - 1)),
				callee_of(view, index + 1));
	return clue == CLUE_LEAD_IN ? hash_mix(key, view.function->calls.items[index].lead_in)
				    : key;
}

// Order decides only among calls that are alike, and only if both builds have as many of them.
const struct landmark_call *match_call(const struct landmark *old, const struct landmark_call *call,
				       const struct landmark *new, const struct map *pairs)
{
	size_t index = call - old->calls.items;
	if (old->shape == new->shape && old->calls.count == new->calls.count)
		return &new->calls.items[index];
	struct call_view before = { old, pairs }, after = { new };
	for (enum clue clue = 0; clue < CLUE_COUNT; clue++) {
		uint64_t key = call_key(before, index, clue);
		size_t place = 0, old_count = 0, new_count = 0;
		for (size_t i = 0; i < old->calls.count; i++) {
			old_count += call_key(before, i, clue) == key;
			if (i == index)
				place = old_count;
		}
		const struct landmark_call *found = NULL;
		for (size_t i = 0; i < new->calls.count; i++)
			if (call_key(after, i, clue) == key && ++new_count == place)
				found = &new->calls.items[i];
		// A compiler moves blocks about, and one indirect call is much like another.
		bool is_guess =
			clue == CLUE_NONE && old_count > 1 && !call->callee && !call->import;
		if (old_count == new_count && !is_guess)
			return found;
	}
	return NULL;
}
