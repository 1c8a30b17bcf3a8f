#include "guard/learn/analysis.h"

#include "base/notice.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "guard/learn/timing.h"
#include "guard/learn/type/holdout.h"

// A unit whose shape was seen only once gets a type if it took this share of the floor.
#define NOTABLE_FLOOR_SHARE 0.25
#define FEWEST_CALLS_PER_UNIT 0.02 // Rarer ones are left out of the profile.
// A healthy interpreter pauses to collect garbage, too seldom for training to see it recur.
#define INTERPRETER_FLOORS 5

// The profile lists only the modules that it speaks of, and so numbers them afresh.
struct builder {
	struct catalog *catalog;
	struct profile *profile;
	uint32_t *module_numbers; // Plus one.
};

static struct location profile_location(struct builder *builder, struct location at)
{
	uint32_t *number = &builder->module_numbers[at.module];
	if (!*number) {
		const struct catalog_module *source = &builder->catalog->modules.items[at.module];
		struct profile_module *module =
			vec_push(&builder->profile->modules,
				 { xstrdup(source->image->path), source->image->id });
		for (; source->refusals && module->function_count < source->functions.count;
		     module->function_count++)
			module->refusals[source->refusals[module->function_count]]++;
		*number = builder->profile->modules.count;
	}
	return (struct location){ *number - 1, at.address };
}

static uint64_t function_key(struct builder *builder, uint32_t function)
{
	return location_key(profile_location(builder, catalog_start(builder->catalog, function)));
}

static void add_function(struct builder *builder, profile_function_vec *list, uint32_t function)
{
	struct location start =
		profile_location(builder, catalog_start(builder->catalog, function));
	VEC_EACH(listed, list)
		if (location_equal(listed->start, start))
			return;
	vec_push(list, { start, catalog_label(builder->catalog, function) });
}

static int by_start(const void *left, const void *right)
{
	const struct profile_function *a = left, *b = right;
	return COMPARE(location_key(a->start), location_key(b->start));
}

// Returns the function that holds it, or NO_FUNCTION.
static uint32_t name_marker(struct builder *builder, struct profile_marker *marker)
{
	uint32_t caller = NO_FUNCTION;
	if (marker->returns_to.address) {
		caller = catalog_caller(builder->catalog, marker->returns_to);
		marker->returns_to = profile_location(builder, marker->returns_to);
	}
	marker->caller = caller == NO_FUNCTION ? xstrdup("any caller")
					       : catalog_label(builder->catalog, caller);
	vec_sort(&marker->callees, by_start);
	VEC_EACH(callee, &marker->callees) {
		callee->name = catalog_label(builder->catalog,
					     catalog_find(builder->catalog, callee->start));
		callee->start = profile_location(builder, callee->start);
	}
	return caller;
}

static void take_loop(struct builder *builder, struct loop *loop)
{
	struct profile_loop *out = vec_push(&builder->profile->loops, loop->profile);
	loop->profile = (struct profile_loop){ 0 };
	if (out->rule.follows_requests)
		out->untyped_threshold_ns = INTERPRETER_FLOORS * builder->profile->floor_ns;
	// A terminal program has a loop for each of its modes, and training may have seen only one.
	bool has_homes = loop->function != NO_FUNCTION && !loop->reads_terminal;
	if (has_homes)
		add_function(builder, &out->homes, loop->function);
	VEC_EACH(marker, &out->markers) {
		uint32_t caller = name_marker(builder, marker);
		if (has_homes && caller != NO_FUNCTION)
			add_function(builder, &out->homes, caller);
	}
	VEC_EACH(wait, &out->waits)
		for (unsigned i = 0; i < wait->frame_count; i++)
			wait->frames[i].returns_to =
				profile_location(builder, wait->frames[i].returns_to);
}

static char *unique_name(struct builder *builder, uint32_t function)
{
	AUTO_FREE char *label = catalog_label(builder->catalog, function);
	unsigned uses = 0;
	size_t length = strlen(label);
	VEC_EACH(type, &builder->profile->types)
		uses += strncmp(type->name, label, length) == 0 &&
			(type->name[length] == '\0' || type->name[length] == '#');
	return uses ? xasprintf("%s#%u", label, uses + 1) : take(&label);
}

static struct profile_type *add_type(struct builder *builder, const struct type *type,
				     const struct loop *loop)
{
	char *name = unique_name(builder, type->named_after);
	struct profile_type *out =
		vec_push(&builder->profile->types, { name, type->loop, type->ballot });
	MAP_EACH(entry, &type->presence)
		vec_push(&out->functions, function_key(builder, entry->key));
	VEC_EACH(function, &loop->open_code)
		vec_push(&out->functions, function_key(builder, *function));
	u64_vec_make_set(&out->functions);
	return out;
}

// Who calls whom in the type's units, so that two builds can be compared.
static void add_calls(struct builder *builder, struct profile_type *out,
		      const struct shapes *shapes, const struct typing *typing, uint32_t type)
{
	AUTO_MAP struct map counts = { 0 };
	VEC_EACH(shape, &shapes->shapes) {
		if (typing->type_of_shape[shape - shapes->shapes.items] != type)
			continue;
		for (size_t i = 0; i < shape->paths.count; i++) {
			const struct path *path = &shapes->paths.items[shape->paths.items[i]];
			uint64_t caller = path->parent ? shapes->paths.items[path->parent].function
						       : NO_FUNCTION;
			*map_at(&counts, caller << 32 | path->function) += shape->path_calls[i];
		}
	}
	double units = typing->types.items[type].units;
	AUTO_VEC u64_vec pairs = { 0 };
	MAP_EACH(entry, &counts)
		if ((double)entry->value >= FEWEST_CALLS_PER_UNIT * units)
			vec_push(&pairs, entry->key);
	vec_sort(&pairs, compare_u64);
	VEC_EACH(pair, &pairs) {
		uint64_t caller =
			*pair >> 32 == NO_FUNCTION ? 0 : function_key(builder, *pair >> 32);
		vec_push(&out->calls, { caller, function_key(builder, (uint32_t)*pair),
					(double)map_get(&counts, *pair) / units });
	}
}

static void add_types(struct builder *builder, const struct loops *loops,
		      const struct typing *typing, const struct shapes *shapes,
		      const struct analysis_options *options)
{
	AUTO_FREE uint64_t *counts = xcalloc(typing->types.count, sizeof(uint64_t[BUCKET_COUNT]));
	VEC_EACH(unit, &shapes->units) {
		uint32_t type = typing->type_of_shape[unit->shape];
		if (type != NO_TYPE)
			counts[type * BUCKET_COUNT +
			       bucket_of((uint64_t)MIN(unit->ticks, 1e18F))]++;
	}
	VEC_EACH(guard, &typing->guards)
		add_function(builder, &builder->profile->guards, *guard);
	for (size_t i = 0; i < typing->types.count; i++) {
		const struct type *type = &typing->types.items[i];
		struct profile_type *out = add_type(builder, type, &loops->found.items[type->loop]);
		out->timing = timing_of(&counts[i * BUCKET_COUNT], options->ticks_per_ns,
					options->floor_ns);
		add_calls(builder, out, shapes, typing, i);
	}
}

struct profile *analysis_run(const struct traces *traces, const struct analysis_options *options,
			     uint64_t *unit_count)
{
	struct catalog *catalog = traces->catalog;
	CLEANUP(loops_free)
	struct loops loops =
		options->unit ? loops_by_hand(traces, options->unit) : loops_find(traces);
	CLEANUP(shapes_free) struct shapes shapes = shapes_cut(traces, &loops);
	*unit_count = shapes.units.count;
	if (!loops.found.count)
		return NULL;
	// Its C functions say nothing of a request's kind, so its units are not cut, and have no
	// types.
	bool follows_requests = loops.found.items->profile.rule.follows_requests;
	if (follows_requests)
		*unit_count = loops.found.items->turns;
	double notable_ticks =
		NOTABLE_FLOOR_SHARE * (double)options->floor_ns * options->ticks_per_ns;
	CLEANUP(typing_free) struct typing typing = typing_make(&shapes, notable_ticks);

	AUTO_FREE uint32_t *module_numbers =
		xcalloc(catalog->modules.count, sizeof(*module_numbers));
	struct builder builder = { catalog, xcalloc(1, sizeof(struct profile)), module_numbers };
	builder.profile->floor_ns = options->floor_ns;
	profile_location(&builder, (struct location){ loops.executable });
	for (uint32_t i = 0; i < catalog->modules.count; i++) {
		const char *path = catalog->modules.items[i].image->path;
		if (system_is_libc(path) || (follows_requests && system_is_openssl(path)))
			profile_location(&builder, (struct location){ i });
	}
	for (size_t i = 0; i < loops.found.count; i++)
		take_loop(&builder, &loops.found.items[i]);
	if (!options->unit)
		loops_describe(&loops, traces, builder.profile);
	builder.profile->held_out = holdout_measure(&shapes, notable_ticks);
	add_types(&builder, &loops, &typing, &shapes, options);
	VEC_EACH(function, &loops.waiting_code)
		vec_push(&builder.profile->waiting_code, function_key(&builder, *function));
	u64_vec_make_set(&builder.profile->waiting_code);
	return builder.profile;
}

static bool is_traced_name(struct catalog *catalog, const char *name)
{
	for (uint32_t i = 0; i < catalog->modules.count; i++)
		if (catalog_lookup(catalog, i, name) != NO_FUNCTION)
			return true;
	return false;
}

struct error *analysis_explain_failure(const struct traces *traces, const char *unit)
{
	if (unit && !is_traced_name(traces->catalog, unit))
		return error_hint(
			error_new("saw no call of %s: no function that can be traced has that name",
				  unit),
			"In a stripped file, give --unit a function's start as FILE!0xOFFSET. An inlined function has no entry to patch.");
	if (unit)
		return error_hint(error_new("saw no call of %s", unit),
				  "Give --unit a function that the load calls.");
	return error_hint(
		error_new("%sfound no event loop, and so no units",
			  traces->request_count ? "" : "no request came; "),
		"Send the program some hundreds of ordinary requests while it learns, or name the function that handles one with --unit FUNCTION.");
}

void analysis_warn_of_limits(const struct profile *profile)
{
	if (profile->left_out)
		notice("warning: no room for %s of the loops, markers and idle waits found, so some units may run together or go unguarded; 'perfguard show --why' lists them",
		       COUNT(profile->left_out));
}
