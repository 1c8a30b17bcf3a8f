#include "guard/learn/type/keys.h"

#define LOOSE_RECALL 0.6 // For a name, or for a key where there is no better.
// A less precise key would lend its name to units of other kinds.
#define LEAST_PRECISION 0.15
// A guard's cost is paid by every unit that runs it, each time it does.
#define MOST_CALLS_PER_UNIT 5
// A function that edges run more often than this would make them count as units.
#define MOST_EDGE_SHARE 0.05

// Of a unit's paths: a function with more beneath it is the whole unit, and one with less a detail.
#define WHOLE_UNIT_REACH 0.8
#define LEAST_HANDLER_REACH 0.1

// Shares of the best precision, which may be given up for more reach.
#define FAIR_PRECISION 0.6
#define CLOSE_PRECISION 0.9
#define VARIANT_PRECISION 0.3
#define VARIANT_REACH_GAIN 1.5

// Of a name with its type, as Dice's coefficient over the units of each.
#define LEAST_NAME_AGREEMENT 0.6

typedef VEC(struct key) key_vec;

struct function_use keys_count(const struct shapes *shapes, const group_vec *groups)
{
	struct function_use use = { shapes,
				    xcalloc(shapes->catalog->function_count, sizeof(*use.calls)) };
	VEC_EACH(group, groups) {
		map_add(&use.units, &group->presence);
		if (group->is_edge)
			map_add(&use.edges, &group->presence);
	}
	VEC_EACH(shape, &shapes->shapes)
		for (size_t i = 0; i < shape->paths.count; i++)
			use.calls[shapes->paths.items[shape->paths.items[i]].function] +=
				shape->path_calls[i];
	return use;
}

void keys_free(struct function_use *use)
{
	map_free(&use->units);
	free(use->calls);
	map_free(&use->edges);
}

// The functions that at least this share of the group's units run.
static key_vec list_keys(const struct function_use *use, const struct shape_group *group,
			 double recall, bool must_be_cheap)
{
	const struct shape *usual = &use->shapes->shapes.items[group->shapes.items[0]];
	AUTO_MAP struct map beneath = { 0 };
	key_vec keys = { 0 };
	for (size_t i = usual->paths.count; i--;) {
		const struct path *path = &use->shapes->paths.items[usual->paths.items[i]];
		uint64_t size = map_get(&beneath, usual->paths.items[i]) + 1;
		*map_at(&beneath, path->parent) += size;
		double runners = (double)map_get(&use->units, path->function);
		bool is_costly = (double)use->calls[path->function] > MOST_CALLS_PER_UNIT * runners;
		if (group_share(group, path->function) < recall || (must_be_cheap && is_costly) ||
		    catalog_is_system(use->shapes->catalog, path->function) ||
		    (double)map_get(&use->edges, path->function) > MOST_EDGE_SHARE * runners)
			continue;
		vec_push(&keys, { path->function,
				  (double)map_get(&group->presence, path->function) / runners,
				  (double)size / (double)usual->paths.count, path->is_handler });
	}
	return keys;
}

// Of those that are at least this precise, the one under which most of the group's work happens.
static const struct key *widest(const key_vec *keys, double precision)
{
	const struct key *best = NULL;
	VEC_EACH(key, keys)
		if (key->precision >= precision && (!best || key->reach >= best->reach))
			best = key;
	return best;
}

// Likewise, of those that a dispatcher calls, and that are not the whole unit.
static const struct key *widest_handler(const key_vec *keys, double precision)
{
	const struct key *best = NULL;
	VEC_EACH(key, keys)
		if (key->is_handler && key->precision >= precision &&
		    key->reach < WHOLE_UNIT_REACH && key->reach >= LEAST_HANDLER_REACH &&
		    (!best || key->reach > best->reach))
			best = key;
	return best;
}

static const struct key *most_distinctive(const key_vec *keys, bool took_request)
{
	double precision = 0;
	VEC_EACH(key, keys)
		precision = MAX(precision, key->precision);
	const struct key *best = widest(keys, FAIR_PRECISION * precision);
	if (!best || !took_request)
		return best;
	// Training saw mostly one kind, so the code that serves them all seems distinctive. Another
	// kind would then pass for this one. The request's own handler is the safer choice.
	if (best->reach >= WHOLE_UNIT_REACH)
		return widest_handler(keys, FAIR_PRECISION * precision)
			       ?: widest(keys, CLOSE_PRECISION * precision);
	// A kind that comes in variants has a group for each, and its handler is shared among them.
	const struct key *shared = widest_handler(keys, VARIANT_PRECISION * precision);
	bool is_better =
		shared && !best->is_handler && shared->reach >= VARIANT_REACH_GAIN * best->reach;
	return is_better ? shared : best;
}

struct key keys_choose(const struct function_use *use, const struct shape_group *group)
{
	AUTO_VEC key_vec keys = list_keys(use, group, KEY_RECALL, true);
	if (!keys.count)
		keys = list_keys(use, group, LOOSE_RECALL, true);
	const struct key *key = most_distinctive(
		&keys, use->shapes->shapes.items[group->shapes.items[0]].took_request);
	return key && key->precision >= LEAST_PRECISION ? *key : (struct key){ NO_FUNCTION };
}

uint32_t keys_find_difference(const struct function_use *use, const struct shape_group *group,
			      const struct map *others)
{
	AUTO_VEC key_vec keys = list_keys(use, group, KEY_RECALL, true);
	struct key best = { NO_FUNCTION };
	VEC_EACH(key, &keys)
		if (!map_get(others, key->function) && key->reach >= best.reach)
			best = *key;
	return best.function;
}

static bool has_name(const struct function_use *use, uint32_t function)
{
	AUTO_FREE char *name = catalog_name(use->shapes->catalog, function);
	return name != NULL;
}

uint32_t keys_choose_name(const struct function_use *use, const struct shape_group *group,
			  uint32_t key, const struct map *presence, uint32_t units)
{
	if (has_name(use, key))
		return key;
	AUTO_VEC key_vec others = list_keys(use, group, LOOSE_RECALL, false);
	double best_score = 0;
	VEC_EACH(other, &others) {
		double agreement = 2 * (double)map_get(presence, other->function) /
				   (double)(units + map_get(&use->units, other->function));
		if (agreement >= LEAST_NAME_AGREEMENT && agreement + other->reach >= best_score &&
		    has_name(use, other->function)) {
			key = other->function;
			best_score = agreement + other->reach;
		}
	}
	return key;
}
