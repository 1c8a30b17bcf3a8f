#include "guard/learn/types.h"

#include "guard/learn/groups.h"

#define KEY_RECALL 0.98	 // The share of a group's units that must run its key.
#define LOOSE_RECALL 0.6 // For a name, or for a key where there is no better.
#define WHOLE_UNIT 0.8	 // Of its paths.
// A key that is less telling would lend its name to units of other kinds.
#define LEAST_PRECISION 0.15
// A guard's cost is paid by every unit that runs it, each time it does.
#define MOST_CALLS_PER_UNIT 5

struct typer {
	struct catalog *catalog;
	const struct shapes *shapes;
	struct typing *out;
	uint32_t loop;
	struct map everywhere; // For each function, how many of the loop's units ran it.
	struct map in_edges;   // Likewise, of the units that are only edges.
};

// A function that nearly every unit of a group runs.
struct key_candidate {
	uint32_t function;
	double precision; // Of the units that ran it, the share in this group.
	double reach;	  // Of the group's usual paths, the share that lies beneath it.
	bool is_handler;
};

typedef VEC(struct key_candidate) candidate_vec;

static double share_running(const struct shape_group *group, uint32_t function)
{
	return (double)map_get(&group->presence, function) / group->units;
}

static candidate_vec list_candidates(const struct typer *typer, const struct shape_group *group,
				     double recall, bool must_be_cheap)
{
	const struct shape *usual = &typer->shapes->shapes.items[group->shapes.items[0]];
	AUTO_MAP struct map beneath = { 0 };
	candidate_vec candidates = { 0 };
	for (size_t i = usual->paths.count; i--;) {
		const struct path *path = &typer->shapes->paths.items[usual->paths.items[i]];
		uint64_t size = map_get(&beneath, usual->paths.items[i]) + 1;
		*map_at(&beneath, path->parent) += size;
		uint64_t runners = map_get(&typer->everywhere, path->function);
		if (share_running(group, path->function) < recall ||
		    catalog_is_runtime(typer->catalog, path->function) ||
		    (must_be_cheap && typer->shapes->function_calls[path->function] >
					      MOST_CALLS_PER_UNIT * runners) ||
		    map_get(&typer->in_edges, path->function) * 20 > runners)
			continue;
		double precision =
			(double)map_get(&group->presence, path->function) / (double)runners;
		vec_push(&candidates,
			 { path->function, precision, (double)size / (double)usual->paths.count,
			   path->is_handler });
	}
	return candidates;
}

static bool has_name(const struct typer *typer, uint32_t function)
{
	AUTO_FREE char *name = catalog_name(typer->catalog, function);
	return name != NULL;
}

// Of those that are at least this precise, the one under which most of the group's work happens.
static const struct key_candidate *widest(const candidate_vec *candidates, double precision)
{
	const struct key_candidate *best = NULL;
	VEC_EACH(candidate, candidates)
		if (candidate->precision >= precision && (!best || candidate->reach >= best->reach))
			best = candidate;
	return best;
}

static double best_precision(const candidate_vec *candidates)
{
	double best = 0;
	VEC_EACH(candidate, candidates)
		best = MAX(best, candidate->precision);
	return best;
}

// Of those that a dispatcher calls, and that are not the whole unit, the widest.
static const struct key_candidate *widest_handler(const candidate_vec *candidates, double precision)
{
	const struct key_candidate *best = NULL;
	VEC_EACH(candidate, candidates)
		if (candidate->is_handler && candidate->precision >= precision &&
		    candidate->reach < WHOLE_UNIT && candidate->reach >= 0.1 &&
		    (!best || candidate->reach > best->reach))
			best = candidate;
	return best;
}

static const struct key_candidate *most_telling(const struct typer *typer,
						const struct shape_group *group,
						const candidate_vec *candidates)
{
	double precision = best_precision(candidates);
	const struct key_candidate *best = widest(candidates, 0.6 * precision);
	if (!best || !typer->shapes->shapes.items[group->shapes.items[0]].took_request)
		return best;
	// Training saw mostly one kind, so the code that serves them all seems telling. Another
	// kind would then pass for this one. The request's own handler is the safer choice.
	if (best->reach >= WHOLE_UNIT) {
		const struct key_candidate *handler = widest_handler(candidates, 0.6 * precision);
		return handler ?: widest(candidates, 0.9 * precision);
	}
	// A kind that comes in variants has a group for each, and its handler is shared among them.
	const struct key_candidate *shared = widest_handler(candidates, 0.3 * precision);
	return shared && !best->is_handler && shared->reach >= 1.5 * best->reach ? shared : best;
}

// The earlier type that these units would be taken for.
static struct type *find_relative(const struct typer *typer, const struct shape_group *group)
{
	struct type *best = NULL;
	VEC_EACH(type, &typer->out->types) {
		uint32_t key = typer->out->guards.items[type->key];
		// Of two whose keys fire, the later is the more specific if it runs both.
		if (type->loop == typer->loop && share_running(group, key) > 0.5 &&
		    (!best || 2 * map_get(&type->presence, typer->out->guards.items[best->key]) >
				      type->units))
			best = type;
	}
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

static struct type *add_type(struct typer *typer, const struct shape_group *group, uint32_t key,
			     const struct type *relative)
{
	return vec_push(&typer->out->types,
			{
				.loop = typer->loop,
				.relative = relative ? relative - typer->out->types.items : NO_TYPE,
				.key = guard_for(typer->out, key),
				.mean_calls = (double)group->calls / group->all_units,
			});
}

// A relative is a type apart if it has code of its own, and either does far more work or is common
// and does much of its work there. Anything less is a variation, such as a table that had to grow,
// and its units belong with the ordinary ones.
static bool stands_apart(const struct shape_group *group, const struct key_candidate *key,
			 const struct type *relative)
{
	if (key->precision < 0.5 ||
	    2 * map_get(&relative->presence, key->function) > relative->units)
		return false;
	return (double)group->calls / group->all_units >= 2 * relative->mean_calls ||
	       (key->reach >= 0.08 && 5 * group->units >= relative->units);
}

static struct type *place_group(struct typer *typer, const struct shape_group *group,
				bool is_notable)
{
	struct type *relative = find_relative(typer, group);
	if (typer->out->types.count == MAX_TYPES || !is_notable)
		return relative;
	AUTO_VEC candidate_vec candidates = list_candidates(typer, group, KEY_RECALL, true);
	if (!candidates.count) {
		vec_free(&candidates);
		candidates = list_candidates(typer, group, LOOSE_RECALL, true);
	}
	const struct key_candidate *key = most_telling(typer, group, &candidates);
	if (!key || key->precision < LEAST_PRECISION ||
	    (relative && !stands_apart(group, key, relative)))
		return relative;
	return add_type(typer, group, key->function, relative);
}

// The key, if it has a name. Otherwise the named function that goes with the type most nearly,
// since an offset tells a reader nothing.
static uint32_t choose_namesake(const struct typer *typer, const struct type *type,
				const struct shape_group *founder)
{
	uint32_t best = typer->out->guards.items[type->key];
	if (has_name(typer, best))
		return best;
	AUTO_VEC candidate_vec candidates = list_candidates(typer, founder, LOOSE_RECALL, false);
	double best_score = 0.6;
	VEC_EACH(candidate, &candidates) {
		double both = (double)map_get(&type->presence, candidate->function);
		double agreement =
			2 * both /
			(double)(type->units + map_get(&typer->everywhere, candidate->function));
		double score = agreement + candidate->reach;
		if (score >= best_score && agreement >= 0.6 &&
		    has_name(typer, candidate->function)) {
			best = candidate->function;
			best_score = score;
		}
	}
	return best;
}

static bool is_outermost(const struct typer *typer, const struct shape_group *group,
			 uint32_t function)
{
	VEC_EACH(index, &typer->shapes->shapes.items[group->shapes.items[0]].paths) {
		const struct path *path = &typer->shapes->paths.items[*index];
		if (path->function == function && !path->parent)
			return true;
	}
	return false;
}

static bool is_vetoed(const struct typer *typer, const struct type *type,
		      const struct shape_group *group)
{
	for (uint32_t guard = 0; guard < typer->out->guards.count; guard++)
		if (votes_have(&type->ballot.vetoes, guard) &&
		    share_running(group, typer->out->guards.items[guard]) >= KEY_RECALL)
			return true;
	return false;
}

// A type that does little, such as the close of a connection, may have no code of its own, and a
// key that the requests run too. A request of a new kind would wear its name. So the code by which
// those requests go further rules it out.
static void veto_longer_units(struct typer *typer, struct type *type, const struct type *longer,
			      const struct shape_group *longer_founder)
{
	struct typing *typing = typer->out;
	if (share_running(longer_founder, typing->guards.items[type->key]) < KEY_RECALL ||
	    is_vetoed(typer, type, longer_founder))
		return;
	AUTO_VEC candidate_vec candidates =
		list_candidates(typer, longer_founder, KEY_RECALL, true);
	const struct key_candidate *fork = NULL;
	VEC_EACH(candidate, &candidates)
		if (!map_get(&type->presence, candidate->function) &&
		    (!fork || candidate->reach >= fork->reach))
			fork = candidate;
	// Every type that is yet to come needs a guard for its key.
	bool has_room = typing->guards.count + MAX_TYPES - typing->types.count < MAX_GUARDS;
	if (fork && fork->function != typing->guards.items[longer->key] && has_room)
		votes_add(&type->ballot.vetoes, guard_for(typing, fork->function));
}

static void add_presence(struct map *total, const struct map *presence)
{
	MAP_EACH(entry, presence)
		*map_at(total, entry->key) += entry->value;
}

static void type_loop(struct typer *typer, uint32_t *held_out, const float *longest_ticks,
		      double notable_ticks)
{
	CLEANUP(groups_free) group_vec groups = groups_make(typer->shapes, typer->loop, held_out);
	VEC_EACH(group, &groups) {
		add_presence(&typer->everywhere, &group->presence);
		if (group->is_edge)
			add_presence(&typer->in_edges, &group->presence);
	}
	AUTO_VEC u32_vec founders = { 0 };
	size_t first_type = typer->out->types.count;
	VEC_EACH(group, &groups) {
		bool is_notable = group->all_units > 1 ||
				  longest_ticks[group->shapes.items[0]] >= notable_ticks;
		struct type *type = group->is_edge ? NULL : place_group(typer, group, is_notable);
		if (!type)
			continue;
		if (!type->units)
			vec_push(&founders, group - groups.items);
		type->units += group->units;
		add_presence(&type->presence, &group->presence);
		VEC_EACH(shape, &group->shapes)
			typer->out->type_of_shape[*shape] = type - typer->out->types.items;
	}
	for (size_t i = 0; i < founders.count; i++) {
		struct type *type = &typer->out->types.items[first_type + i];
		const struct shape_group *founder = &groups.items[founders.items[i]];
		type->namesake = choose_namesake(typer, type, founder);
		if (!is_outermost(typer, founder, typer->out->guards.items[type->key]))
			continue;
		for (size_t other = 0; other < founders.count; other++)
			if (other != i)
				veto_longer_units(typer, type,
						  &typer->out->types.items[first_type + other],
						  &groups.items[founders.items[other]]);
	}
	map_free(&typer->everywhere);
	map_free(&typer->in_edges);
}

// A rare relative, such as a query that found the caches cold, is told by code that any kind of
// request may run. So it also needs its relative's key, and yields to every commoner type's.
static void fill_ballot(const struct typing *typing, struct type *type)
{
	const struct type *relative =
		type->relative == NO_TYPE ? NULL : &typing->types.items[type->relative];
	votes_add(&type->ballot.voters, type->key);
	votes_add(&type->ballot.needs, type->key);
	VEC_EACH(other, &typing->types) {
		double share = (double)map_get(&type->presence, typing->guards.items[other->key]) /
			       type->units;
		if (share > 0.5)
			votes_add(&type->ballot.voters, other->key);
		if (relative && other == relative && share >= KEY_RECALL)
			votes_add(&type->ballot.needs, other->key);
		if (relative && share == 0 && other->loop == type->loop &&
		    other->units > 20 * type->units)
			votes_add(&type->ballot.vetoes, other->key);
	}
}

static void test_guards(struct typing *typing, const struct shapes *shapes,
			const uint32_t *held_out)
{
	AUTO_FREE struct rules *rules = xcalloc(1, sizeof(*rules));
	VEC_EACH(type, &typing->types)
		rules->classes[rules->type_count++] =
			(struct class_rule){ type->ballot, 0, type->loop };
	AUTO_FREE uint8_t *guard_of = xcalloc(shapes->function_count, 1); // Plus one.
	for (uint32_t guard = 0; guard < typing->guards.count; guard++)
		guard_of[typing->guards.items[guard]] = guard + 1;
	for (size_t i = 0; i < shapes->shapes.count; i++) {
		if (!held_out[i] || typing->type_of_shape[i] == NO_TYPE)
			continue;
		struct votes fired = { 0 };
		VEC_EACH(path, &shapes->shapes.items[i].paths) {
			unsigned guard = guard_of[shapes->paths.items[*path].function];
			if (guard)
				votes_add(&fired, guard - 1);
		}
		typing->held_out_units += held_out[i];
		if (rules_elect(rules, shapes->shapes.items[i].loop, &fired) ==
		    typing->type_of_shape[i])
			typing->held_out_right += held_out[i];
	}
}

struct typing typing_make(struct catalog *catalog, const struct shapes *shapes, uint32_t loop_count,
			  double notable_ticks)
{
	size_t count = shapes->shapes.count;
	struct typing typing = { .type_of_shape = xcalloc(count, sizeof(uint32_t)) };
	for (size_t i = 0; i < count; i++)
		typing.type_of_shape[i] = NO_TYPE;
	AUTO_FREE uint32_t *held_out = xcalloc(count, sizeof(*held_out));
	AUTO_FREE float *longest_ticks = xcalloc(count, sizeof(*longest_ticks));
	VEC_EACH(unit, &shapes->units)
		longest_ticks[unit->shape] = MAX(longest_ticks[unit->shape], unit->ticks);
	for (uint32_t loop = 0; loop < loop_count; loop++)
		type_loop(&(struct typer){ catalog, shapes, &typing, loop }, held_out,
			  longest_ticks, notable_ticks);
	VEC_EACH(type, &typing.types)
		fill_ballot(&typing, type);
	test_guards(&typing, shapes, held_out);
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
