#include "guard/learn/type/types.h"

#include "guard/learn/type/keys.h"

// A function is usual in a type or group if more than this share of its units run it.
#define USUAL_SHARE 0.5
// A group that would be taken for another type stands apart if its own key is this precise, and it
// does so many times the work; or else if it is this common, and its key has this reach.
#define APART_PRECISION 0.5
#define APART_WORK_FACTOR 2
#define APART_UNIT_SHARE 0.2
#define APART_REACH 0.08
// If a rare type and one so many times as common both match, the common one wins.
#define COMMONER_FACTOR 20

struct typer {
	struct typing *out;
	uint32_t loop;
	struct function_use use;
};

static uint32_t key_of(const struct typing *typing, const struct type *type)
{
	return typing->guards.items[type->key];
}

static double type_share(const struct type *type, uint32_t function)
{
	return (double)map_get(&type->presence, function) / type->units;
}

// The earlier type that these units would be taken for.
static struct type *find_parent(const struct typer *typer, const struct shape_group *group)
{
	struct type *best = NULL;
	// Of two whose keys fire, the later is the more specific if it runs both.
	VEC_EACH(type, &typer->out->types)
		if (type->loop == typer->loop &&
		    group_share(group, key_of(typer->out, type)) > USUAL_SHARE &&
		    (!best || type_share(type, key_of(typer->out, best)) > USUAL_SHARE))
			best = type;
	return best;
}

static uint32_t guard_for(struct typing *typing, uint32_t function)
{
	for (uint32_t i = 0; i < typing->guards.count; i++)
		if (typing->guards.items[i] == function)
			return i;
	vec_push(&typing->guards, function);
	return typing->guards.count - 1;
}

static double mean_calls(const struct shape_group *group)
{
	return (double)group->calls / group->units;
}

// Anything less is a variation, such as a table that had to grow, and its units belong with the
// ordinary ones.
static bool stands_apart(const struct shape_group *group, struct key key, const struct type *parent)
{
	if (key.precision < APART_PRECISION || type_share(parent, key.function) > USUAL_SHARE)
		return false;
	return mean_calls(group) >= APART_WORK_FACTOR * parent->mean_calls ||
	       (key.reach >= APART_REACH && group->units >= APART_UNIT_SHARE * parent->units);
}

// The group's type, which is a new one if it has no units yet; or NULL.
static struct type *place_group(struct typer *typer, const struct shape_group *group,
				bool is_notable)
{
	struct typing *typing = typer->out;
	struct type *parent = find_parent(typer, group);
	if (typing->types.count == MAX_TYPES || !is_notable)
		return parent;
	struct key key = keys_choose(&typer->use, group);
	if (key.function == NO_FUNCTION || (parent && !stands_apart(group, key, parent)))
		return parent;
	return vec_push(&typing->types, { .loop = typer->loop,
					  .parent = parent ? parent - typing->types.items : NO_TYPE,
					  .key = guard_for(typing, key.function),
					  .mean_calls = mean_calls(group) });
}

static bool is_outermost(const struct shapes *shapes, const struct shape_group *group,
			 uint32_t function)
{
	VEC_EACH(index, &shapes->shapes.items[group->shapes.items[0]].paths)
		if (shapes->paths.items[*index].function == function &&
		    !shapes->paths.items[*index].parent)
			return true;
	return false;
}

static bool is_vetoed(const struct typing *typing, const struct type *type,
		      const struct shape_group *group)
{
	for (uint32_t guard = 0; guard < typing->guards.count; guard++)
		if (votes_have(&type->ballot.vetoes, guard) &&
		    group_share(group, typing->guards.items[guard]) >= KEY_RECALL)
			return true;
	return false;
}

// A type that does little, such as the close of a connection, may have no code of its own, and a
// key that the requests run too. A request of a new kind would get its name. So the code by which
// those requests go further rules it out.
static void veto_longer_units(struct typer *typer, struct type *type, const struct type *longer,
			      const struct shape_group *longer_group)
{
	struct typing *typing = typer->out;
	if (group_share(longer_group, key_of(typing, type)) < KEY_RECALL ||
	    is_vetoed(typing, type, longer_group))
		return;
	uint32_t further = keys_find_difference(&typer->use, longer_group, &type->presence);
	// Every type that is yet to come needs a guard for its key.
	bool has_room = typing->guards.count + MAX_TYPES - typing->types.count < MAX_GUARDS;
	if (further != NO_FUNCTION && further != key_of(typing, longer) && has_room)
		votes_add(&type->ballot.vetoes, guard_for(typing, further));
}

// `first_groups` has the group that began each of the loop's types, which are the latest.
static void finish_types(struct typer *typer, const group_vec *first_groups)
{
	struct type *types =
		typer->out->types.items + typer->out->types.count - first_groups->count;
	for (size_t i = 0; i < first_groups->count; i++) {
		const struct shape_group *group = &first_groups->items[i];
		uint32_t key = key_of(typer->out, &types[i]);
		types[i].named_after = keys_choose_name(&typer->use, group, key, &types[i].presence,
							types[i].units);
		if (!is_outermost(typer->use.shapes, group, key))
			continue;
		for (size_t other = 0; other < first_groups->count; other++)
			if (other != i)
				veto_longer_units(typer, &types[i], &types[other],
						  &first_groups->items[other]);
	}
}

static void type_loop(struct typing *typing, const struct shapes *shapes, uint32_t loop,
		      const bool *is_slow)
{
	CLEANUP(groups_free) group_vec groups = groups_make(shapes, loop);
	struct typer typer = { typing, loop, keys_count(shapes, &groups) };
	AUTO_VEC group_vec first_groups = { 0 };
	VEC_EACH(group, &groups) {
		bool is_notable = group->units > 1 || is_slow[group->shapes.items[0]];
		struct type *type = group->is_edge ? NULL : place_group(&typer, group, is_notable);
		if (!type)
			continue;
		if (!type->units)
			vec_push(&first_groups, *group);
		type->units += group->units;
		map_add(&type->presence, &group->presence);
		VEC_EACH(shape, &group->shapes)
			typing->type_of_shape[*shape] = type - typing->types.items;
	}
	if (first_groups.count)
		finish_types(&typer, &first_groups);
	keys_free(&typer.use);
}

// A type with a parent, such as a query that found the caches cold, is told by code that any kind
// of request may run. So it also needs its parent's key, and loses to any much commoner type.
static void fill_ballot(const struct typing *typing, struct type *type)
{
	votes_add(&type->ballot.voters, type->key);
	votes_add(&type->ballot.needs, type->key);
	VEC_EACH(other, &typing->types) {
		double share = type_share(type, key_of(typing, other));
		if (share > USUAL_SHARE)
			votes_add(&type->ballot.voters, other->key);
		if (other - typing->types.items == type->parent && share >= KEY_RECALL)
			votes_add(&type->ballot.needs, other->key);
		if (type->parent != NO_TYPE && share == 0 && other->loop == type->loop &&
		    other->units > COMMONER_FACTOR * type->units)
			votes_add(&type->ballot.vetoes, other->key);
	}
}

struct typing typing_make(const struct shapes *shapes, double notable_ticks)
{
	size_t count = shapes->shapes.count;
	struct typing typing = { .type_of_shape = xcalloc(count, sizeof(uint32_t)) };
	for (size_t i = 0; i < count; i++)
		typing.type_of_shape[i] = NO_TYPE;
	AUTO_FREE bool *is_slow = xcalloc(count, sizeof(*is_slow));
	VEC_EACH(unit, &shapes->units)
		is_slow[unit->shape] |= unit->ticks >= notable_ticks;
	for (uint32_t loop = 0; loop < shapes->loop_count; loop++)
		type_loop(&typing, shapes, loop, is_slow);
	VEC_EACH(type, &typing.types)
		fill_ballot(&typing, type);
	return typing;
}

void typing_free(struct typing *typing)
{
	VEC_EACH(type, &typing->types)
		map_free(&type->presence);
	vec_free(&typing->types);
	vec_free(&typing->guards);
	free(typing->type_of_shape);
}
