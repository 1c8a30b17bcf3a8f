#include "guard/revise/guard_search.h"

#include "binary/elf/system.h"
#include "binary/patch/sites.h"

void guard_search_clear(struct guard_search *search)
{
	VEC_EACH(file, &search->files) {
		image_free(file->image);
		vec_free(&file->functions);
		free(file->refusals);
	}
	vec_free(&search->files);
	map_free(&search->usual_callees);
}

uint64_t guard_search_key(const struct profile *profile, const struct call_tree *tree,
			  const struct frame *frame)
{
	int module = profile_find_module(profile, &tree->modules.items[frame->module].id);
	if (module < 0 || frame->function > INT32_MAX)
		return 0;
	return location_key((struct location){ module, frame->function });
}

static int loop_at_home_in(const struct profile *profile, uint64_t key)
{
	VEC_EACH(loop, &profile->loops)
		VEC_EACH(home, &loop->homes)
			if (location_key(home->start) == key)
				return (int)(loop - profile->loops.items);
	return -1;
}

uint32_t guard_search_loop(const struct profile *profile, const struct incident *incident)
{
	const struct call_tree *tree = &incident->tree;
	for (int32_t at = incident->leaf; at != NO_FRAME; at = tree->frames.items[at].parent) {
		uint64_t key = guard_search_key(profile, tree, &tree->frames.items[at]);
		int loop = loop_at_home_in(profile, key);
		if (loop >= 0)
			return loop;
	}
	return 0;
}

// By the type, or if that is negative, by any that was learned.
static bool was_run(const struct profile *profile, int type, uint64_t key)
{
	for (int i = 0; i < (int)profile->types.count; i++) {
		const struct profile_type *other = &profile->types.items[i];
		bool is_meant = type < 0 ? other->timing.basis != BASIS_ACCEPTED : i == type;
		if (is_meant && u64_set_has(&other->functions, key))
			return true;
	}
	return false;
}

static uint64_t callee_key(int type, uint64_t function)
{
	return hash_mix(hash_mix(1, function), type < 0 ? 0 : type + 1);
}

// A profile leaves out the calls that are rare.
static void list_usual_callees(struct guard_search *search)
{
	for (int type = 0; type < (int)search->profile->types.count; type++) {
		VEC_EACH(call, &search->profile->types.items[type].calls) {
			*map_at(&search->usual_callees, callee_key(type, call->callee)) = true;
			*map_at(&search->usual_callees, callee_key(-1, call->callee)) = true;
		}
	}
}

static const struct checked_file *check_file(struct guard_search *search,
					     const struct frame_module *module)
{
	VEC_EACH(file, &search->files)
		if (module_id_equal(&file->id, &module->id))
			return file;
	struct checked_file *file = vec_push(&search->files, { module->id });
	int number = profile_find_module(search->profile, &module->id);
	// A module that the profile has in another build is of no use to it.
	VEC_EACH(known, &search->profile->modules)
		if (number < 0 && builds_share_name(known->path, module->path))
			return file;
	AUTO(image_free) struct image *image = NULL;
	if (number >= 0)
		image = builds_open(search->profile, number, search->where);
	else
		error_free(image_open(module->path, &image));
	if (image && module_id_equal(&image->id, &module->id)) {
		file->image = take(&image);
		file->functions = functions_read(file->image);
		file->refusals = sites_check_module(file->image, &file->functions);
	}
	return file;
}

static bool can_hold_guard(struct guard_search *search, const struct call_tree *tree,
			   const struct frame *frame)
{
	const struct frame_module *module = &tree->modules.items[frame->module];
	if (!module->id.length || system_has_module(module->path) ||
	    (frame->name && system_has_function(frame->name)))
		return false;
	const struct checked_file *file = check_file(search, module);
	const struct function *function = functions_find(&file->functions, frame->function);
	search->lacked_file |= !file->image;
	return function && function->start == frame->function &&
	       file->refusals[function - file->functions.items] == SITE_OK;
}

// The frames that surely began after the unit did, outermost first.
static u32_vec frames_within_unit(const struct profile *profile, const struct incident *incident)
{
	const struct call_tree *tree = &incident->tree;
	AUTO_VEC u32_vec stack = { 0 }; // Leaf first.
	size_t within = 0;
	for (int32_t at = incident->leaf; at != NO_FRAME; at = tree->frames.items[at].parent) {
		uint64_t key = guard_search_key(profile, tree, &tree->frames.items[at]);
		bool is_home = loop_at_home_in(profile, key) >= 0;
		if (is_home || was_run(profile, -1, key))
			within = stack.count;
		vec_push(&stack, at);
		if (is_home)
			break;
	}
	u32_vec frames = { 0 };
	while (within--)
		vec_push(&frames, stack.items[within]);
	return frames;
}

u32_vec guard_search_find(struct guard_search *search, const struct incident *incident, int type)
{
	const struct profile *profile = search->profile;
	const struct call_tree *tree = &incident->tree;
	AUTO_VEC u32_vec frames = frames_within_unit(profile, incident);
	search->lacked_file = !frames.count && tree->modules.count &&
			      profile_find_module(profile, &tree->modules.items[0].id) < 0;
	if (!search->usual_callees.count)
		list_usual_callees(search);
	u32_vec never_run = { 0 }, seldom_run = { 0 };
	// A type's functions include those that are already running as its units start. No unit
	// calls those either, so only what lies beneath a usual call is surely seldom run.
	bool is_under_usual = false;
	VEC_EACH(index, &frames) {
		const struct frame *frame = &tree->frames.items[*index];
		uint64_t key = guard_search_key(profile, tree, frame);
		if (map_get(&search->usual_callees, callee_key(type, key))) {
			is_under_usual = true;
			continue;
		}
		bool is_known = was_run(profile, type, key);
		if ((!is_known || is_under_usual) && !u64_set_has(&profile->waiting_code, key) &&
		    can_hold_guard(search, tree, frame))
			vec_push(is_known ? &seldom_run : &never_run, *index);
	}
	search->found_only_seldom_run = !never_run.count;
	if (!never_run.count)
		return seldom_run;
	vec_free(&seldom_run);
	return never_run;
}
