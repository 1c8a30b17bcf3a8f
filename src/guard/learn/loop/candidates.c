#include "guard/learn/loop/candidates.h"

#include "base/text.h"

enum { MOST_LOSERS = 12, SHOWN_CALLERS = 4 };

// Winners, then near misses, then the many sites that never had a chance.
static int standing(enum rejection rejection)
{
	if (rejection == REJECT_NONE || rejection == REJECT_OVER_LIMIT)
		return 0;
	return rejection == REJECT_NO_WAIT || rejection == REJECT_TOO_DEEP ? 2 : 1;
}

static int by_rank(const void *left, const void *right)
{
	const struct candidate *a = left, *b = right;
	int by_kind = COMPARE(a->role, b->role) ?: standing(a->rejection) - standing(b->rejection);
	int by_work = COMPARE(b->weight, a->weight) ?: COMPARE(b->rejection, a->rejection);
	return by_kind ?: by_work ?: COMPARE(a->node, b->node);
}

// A marker is its call site, in whatever context. A wait is told by its callers too.
static uint64_t identity(const struct candidate *candidate, const struct traces *traces)
{
	struct location site = traces->nodes.items[candidate->node].returns_to;
	return hash_mix(candidate->role + 1,
			candidate->role == AS_IDLE_WAIT ? candidate->node : location_key(site));
}

void candidates_trim(candidate_vec *candidates, const struct traces *traces)
{
	vec_sort(candidates, by_rank);
	AUTO_MAP struct map seen = { 0 };
	size_t losers[AS_IDLE_WAIT + 1] = { 0 };
	vec_keep_if(each, candidates, !(*map_at(&seen, identity(each, traces)))++);
	vec_keep_if(each, candidates, !each->rejection || losers[each->role]++ < MOST_LOSERS);
}

static char *describe_call(const struct candidate *candidate, const struct traces *traces)
{
	char *text;
	FILE *out = xopen_memstream(&text);
	const struct node *node = &traces->nodes.items[candidate->node];
	AUTO_FREE char *callee = node_is_event(node)
					 ? xstrdup(call_name(node_call(node)))
					 : catalog_label(traces->catalog, node->function);
	fputs(callee, out);
	if (candidate->callees > 1)
		fprintf(out, " or %s more", COUNT(candidate->callees - 1));
	for (int left = candidate->role == AS_IDLE_WAIT ? SHOWN_CALLERS : 1;
	     left && node != traces->nodes.items;
	     left--, node = &traces->nodes.items[node->parent]) {
		AUTO_FREE char *caller = catalog_label(
			traces->catalog, catalog_caller(traces->catalog, node->returns_to));
		fprintf(out, " < %s", caller);
	}
	fclose(out);
	return text;
}

const char *rejection_meaning(enum rejection rejection)
{
#define X(name, meaning) meaning,
	static const char *const meanings[] = { REJECTIONS(X) };
#undef X
	return meanings[rejection];
}

void candidates_describe(const candidate_vec *candidates, const struct traces *traces,
			 struct profile *profile)
{
	static const char *const roles[] = {
		[AS_TURN] = "turn", [AS_MARKER] = "marker", [AS_IDLE_WAIT] = "idle wait"
	};
	VEC_EACH(candidate, candidates) {
		struct location site = traces->nodes.items[candidate->node].returns_to;
		vec_push(&profile->candidates,
			 { xstrdup(roles[candidate->role]), describe_call(candidate, traces),
			   catalog_place(traces->catalog, site),
			   xstrdup(rejection_meaning(candidate->rejection)), candidate->calls });
	}
}
