#include "guard/learn/analysis.h"

#include "binary/elf/system.h"
#include "guard/learn/calls.h"
#include "guard/learn/timing.h"
#include "guard/learn/types.h"

// The profile lists only the modules that it speaks of, and so numbers them afresh.
struct author {
	struct catalog *catalog;
	struct profile *profile;
	uint32_t *module_numbers; // Plus one.
};

static struct location own_location(struct author *author, struct location at)
{
	uint32_t *number = &author->module_numbers[at.module];
	if (!*number) {
		const struct catalog_module *source = &author->catalog->modules.items[at.module];
		struct profile_module *module =
			vec_push(&author->profile->modules,
				 { xstrdup(source->image->path), source->image->id });
		for (; source->refusals && module->function_count < source->functions.count;
		     module->function_count++)
			module->refusals[source->refusals[module->function_count]]++;
		*number = author->profile->modules.count;
	}
	return (struct location){ *number - 1, at.address };
}

static uint64_t function_key(struct author *author, uint32_t function)
{
	return location_key(own_location(author, catalog_start(author->catalog, function)));
}

static void add_function(struct author *author, profile_function_vec *list, uint32_t function)
{
	uint64_t key = function_key(author, function);
	VEC_EACH(listed, list)
		if (location_key(listed->start) == key)
			return;
	vec_push(list, { location_of_key(key), catalog_label(author->catalog, function) });
}

static void add_marker(struct author *author, struct profile_loop *out,
		       const struct loop_marker *marker, bool has_homes)
{
	struct profile_marker *copy = vec_push(&out->markers, { marker->returns_to });
	uint32_t caller = NO_FUNCTION;
	if (marker->returns_to.address) {
		copy->returns_to = own_location(author, marker->returns_to);
		caller = catalog_caller(author->catalog, marker->returns_to);
	}
	copy->caller = caller == NO_FUNCTION ? xstrdup("any caller")
					     : catalog_label(author->catalog, caller);
	VEC_EACH(callee, &marker->callees)
		add_function(author, &copy->callees, *callee);
	if (has_homes && caller != NO_FUNCTION)
		add_function(author, &out->homes, caller);
}

static void add_loop(struct author *author, const struct loop *loop)
{
	struct profile_loop *out = vec_push(&author->profile->loops, { .rule = loop->rule });
	// A terminal program has a loop for each of its modes, and training may have seen only one.
	bool has_homes = loop->function != NO_FUNCTION && !loop->reads_terminal;
	if (has_homes)
		add_function(author, &out->homes, loop->function);
	VEC_EACH(marker, &loop->markers)
		add_marker(author, out, marker, has_homes);
	VEC_EACH(wait, &loop->waits) {
		struct wait_rule *copy = vec_push(&out->waits, *wait);
		for (unsigned i = 0; i < copy->frame_count; i++)
			copy->frames[i].returns_to =
				own_location(author, wait->frames[i].returns_to);
	}
}

static char *unique_name(struct author *author, uint32_t function)
{
	AUTO_FREE char *label = catalog_label(author->catalog, function);
	unsigned namesakes = 0;
	size_t length = strlen(label);
	VEC_EACH(type, &author->profile->types)
		namesakes += strncmp(type->name, label, length) == 0 &&
			     (type->name[length] == '\0' || type->name[length] == '#');
	return namesakes ? xasprintf("%s#%u", label, namesakes + 1) : take(&label);
}

static struct profile_type *add_type(struct author *author, const struct type *type,
				     const struct loops *loops)
{
	char *name = unique_name(author, type->namesake);
	struct profile_type *out =
		vec_push(&author->profile->types, { name, type->loop, type->ballot });
	MAP_EACH(entry, &type->presence)
		vec_push(&out->functions, function_key(author, entry->key));
	VEC_EACH(loop, &loops->found)
		if (loop - loops->found.items == type->loop)
			VEC_EACH(function, &loop->open_code)
				vec_push(&out->functions, function_key(author, *function));
	u64_vec_make_set(&out->functions);
	return out;
}

static void add_calls(struct author *author, struct profile_type *out,
		      const counted_call_vec *calls)
{
	VEC_EACH(call, calls) {
		uint64_t caller =
			call->caller == NO_FUNCTION ? 0 : function_key(author, call->caller);
		vec_push(&out->calls,
			 { caller, function_key(author, call->callee), call->per_unit });
	}
}

static void add_types(struct author *author, const struct loops *loops, const struct typing *typing,
		      const struct shapes *shapes, const struct analysis_options *options)
{
	AUTO_FREE uint64_t *counts = xcalloc(typing->types.count, sizeof(uint64_t[BUCKET_COUNT]));
	VEC_EACH(unit, &shapes->units) {
		uint32_t type = typing->type_of_shape[unit->shape];
		if (type != NO_TYPE)
			counts[type * BUCKET_COUNT +
			       bucket_of((uint64_t)MIN(unit->ticks, 1e18F))]++;
	}
	VEC_EACH(guard, &typing->guards)
		add_function(author, &author->profile->guards, *guard);
	for (size_t i = 0; i < typing->types.count; i++) {
		const struct type *type = &typing->types.items[i];
		struct profile_type *out = add_type(author, type, loops);
		out->timing = timing_of(&counts[i * BUCKET_COUNT], options->ticks_per_ns,
					options->floor_ns);
		AUTO_VEC counted_call_vec calls = calls_of_type(shapes, typing, i);
		add_calls(author, out, &calls);
	}
	author->profile->held_out_units = typing->held_out_units;
	author->profile->held_out_right = typing->held_out_right;
}

static struct loops choose_loops(const struct traces *traces,
				 const struct analysis_options *options)
{
	return options->unit ? loops_by_hand(traces, options->unit) : loops_find(traces);
}

struct profile *analysis_run(const struct traces *traces, const struct analysis_options *options,
			     uint64_t *unit_count)
{
	struct catalog *catalog = traces->catalog;
	CLEANUP(loops_free) struct loops loops = choose_loops(traces, options);
	CLEANUP(shapes_free) struct shapes shapes = shapes_cut(traces, &loops);
	*unit_count = shapes.units.count;
	if (!loops.found.count)
		return NULL;
	double notable_ticks = (double)options->floor_ns / 4 * options->ticks_per_ns;
	CLEANUP(typing_free)
	struct typing typing = typing_make(catalog, &shapes, loops.found.count, notable_ticks);

	AUTO_FREE uint32_t *module_numbers =
		xcalloc(catalog->modules.count, sizeof(*module_numbers));
	struct author author = { catalog, xcalloc(1, sizeof(struct profile)), module_numbers };
	author.profile->floor_ns = options->floor_ns;
	own_location(&author, (struct location){ loops.executable });
	for (uint32_t i = 0; i < catalog->modules.count; i++)
		if (system_is_libc(catalog->modules.items[i].image->path))
			own_location(&author, (struct location){ i });
	VEC_EACH(loop, &loops.found)
		add_loop(&author, loop);
	add_types(&author, &loops, &typing, &shapes, options);
	VEC_EACH(function, &loops.waiting_code)
		vec_push(&author.profile->waiting_code, function_key(&author, *function));
	u64_vec_make_set(&author.profile->waiting_code);
	return author.profile;
}
