#include "guard/link/guards.h"

#include "base/notice.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "binary/patch/plan.h"
#include "binary/patch/sites.h"
#include "guard/link/mapped.h"

// What one module's plan is built from. Its file is read only if something in it is to be patched.
struct plan_source {
	const struct profile_module *module;
	struct image *image;
	function_vec functions;
	patch_vec patches;
};

static void source_free(struct plan_source *source)
{
	image_free(source->image);
	vec_free(&source->functions);
	vec_free(&source->patches);
}

static struct error *open_same_build(const char *path, const struct module_id *id,
				     struct image **out)
{
	AUTO(image_free) struct image *image = NULL;
	struct error *err = image_open(path, &image);
	if (err)
		return err;
	if (!module_id_equal(&image->id, id))
		return error_new("%s has changed since the profile was made", path);
	*out = take(&image);
	return NULL;
}

// NULL if the module has no such function, or it is not safe to patch.
static struct patch *add_patch(struct plan_source *source, const struct profile_function *wanted)
{
	const struct function *function = functions_find(&source->functions, wanted->start.address);
	struct arch_site site;
	if (!function || function->start != wanted->start.address ||
	    sites_check_function(source->image, &source->functions, function, &site))
		return NULL;
	return patch_for(&source->patches, &site);
}

static struct error *unpatchable(const struct plan_source *source,
				 const struct profile_function *wanted)
{
	return error_new("the profile is damaged: %s is not a function of %s that can be patched",
			 wanted->name, source->module->path);
}

static struct error *add_marker(struct plan_source *source, const struct profile_marker *marker,
				uint32_t number, uint32_t module)
{
	VEC_EACH(callee, &marker->callees) {
		if (callee->start.module != module)
			continue;
		struct patch *patch = add_patch(source, callee);
		if (!patch)
			return unpatchable(source, callee);
		if (!patch->marker)
			patch->marker = number;
	}
	return NULL;
}

static struct error *add_markers(struct plan_source *source, const struct profile *profile,
				 uint32_t module)
{
	uint32_t number = 0;
	VEC_EACH(loop, &profile->loops) {
		VEC_EACH(marker, &loop->markers) {
			struct error *err = add_marker(source, marker, ++number, module);
			if (err)
				return err;
		}
	}
	return NULL;
}

static struct error *add_guards(struct plan_source *source, const struct profile *profile,
				uint32_t module)
{
	for (uint32_t i = 0; i < profile->guards.count; i++) {
		const struct profile_function *guard = &profile->guards.items[i];
		if (guard->start.module != module)
			continue;
		struct patch *patch = add_patch(source, guard);
		if (!patch)
			return unpatchable(source, guard);
		patch->guard = i + 1;
	}
	return NULL;
}

static void add_libc_calls(struct plan_source *source, const struct board *board)
{
	for (enum libc_call call = 0; call < CALL_COUNT; call++)
		patch_libc_call(
			source->image, &source->functions, call,
			call_needs_wrapper(call, board->rules.idle_calls, board->stops_by_ptrace),
			call_role(call) == ROLE_INPUT, &source->patches);
}

static bool holds_loop(const struct profile *profile, uint32_t module)
{
	bool holds = module == 0;
	VEC_EACH(loop, &profile->loops) {
		VEC_EACH(marker, &loop->markers) {
			holds |= marker->returns_to.module == module;
			VEC_EACH(callee, &marker->callees)
				holds |= callee->start.module == module;
		}
		VEC_EACH(wait, &loop->waits)
			for (unsigned i = 0; i < wait->frame_count; i++)
				holds |= wait->frames[i].returns_to.module == module;
	}
	return holds;
}

static bool holds_guard(const struct profile *profile, uint32_t module)
{
	VEC_EACH(guard, &profile->guards)
		if (guard->start.module == module)
			return true;
	return false;
}

static struct error *open_module(struct plan_source *source, const char *other_path)
{
	const struct profile_module *module = source->module;
	if (other_path && !error_discard(open_same_build(other_path, &module->id, &source->image)))
		return NULL;
	return open_same_build(module->path, &module->id, &source->image);
}

// The C library is often upgraded alone, and its calls are found by name, so any build will do.
static struct error *open_libc(struct plan_source *source)
{
	return image_open(source->module->path, &source->image);
}

static struct error *open_loaded(struct plan_source *source, pid_t pid, bool is_pinned)
{
	const struct profile_module *module = source->module;
	source->image = mapped_open_module(pid, module->path, is_pinned ? &module->id : NULL);
	if (!source->image)
		return error_new("the %s of process %d is not the profile's, or cannot be read",
				 text_base_name(module->path), pid);
	return NULL;
}

static struct error *add_sites(struct plan_source *source, const struct profile *profile,
			       uint32_t module)
{
	source->functions = functions_read(source->image);
	return add_markers(source, profile, module) ?: add_guards(source, profile, module);
}

static struct error *post_module(struct shmem *shmem, const struct profile *profile, uint32_t index,
				 const char *executable)
{
	CLEANUP(source_free)
	struct plan_source source = { .module = &profile->modules.items[index] };
	bool is_libc = system_is_libc(source.module->path), is_needed = holds_loop(profile, index);
	bool is_pinned = is_needed || holds_guard(profile, index);
	if (!is_libc && !is_pinned)
		return NULL;
	struct error *err;
	if (shmem->attached)
		err = open_loaded(&source, shmem->attached, is_pinned);
	else if (is_pinned)
		err = open_module(&source, index == 0 ? executable : NULL);
	else
		err = open_libc(&source);
	if (err && !is_needed && !is_libc) {
		notice_with_detail(
			err->message,
			"The types that it tells apart will go untyped until you learn a new profile.");
		error_free(err);
		return NULL;
	}
	if (!err && !shmem->is_injected)
		err = add_sites(&source, profile, index);
	if (err)
		return err;
	if (is_libc && !shmem->is_injected)
		add_libc_calls(&source, shmem->board);
	AUTO_FREE struct plan *plan = plan_build(source.image, PHASE_GUARD, index, &source.patches);
	if (!shmem_post_plan(shmem, plan))
		return error_new("the profile has more guards than there is room for");
	return NULL;
}

struct error *guards_list(const struct profile *profile, uint32_t module, struct image *image,
			  patch_vec *out)
{
	struct plan_source source = { &profile->modules.items[module], image };
	struct error *err = add_sites(&source, profile, module);
	vec_free(&source.functions);
	*out = source.patches;
	return err;
}

struct error *guards_post(struct shmem *shmem, const struct profile *profile,
			  const char *executable, bool judges)
{
	struct rules *rules = &shmem->board->rules;
	profile_to_rules(profile, shmem->ticks_per_ns, rules);
	for (size_t i = 0; !judges && i < LENGTH(rules->classes); i++)
		rules->classes[i].threshold_ticks = UINT64_MAX;
	for (uint32_t i = 0; i < profile->modules.count; i++) {
		struct error *err = post_module(shmem, profile, i, executable);
		if (err)
			return error_hint(err, "Make a new profile with 'perfguard learn'.");
	}
	shmem->board->executable = profile->modules.items[0].id;
	return NULL;
}

// Agents are reading the rules meanwhile, so only the numbers that differ are written.
void guards_start_judging(struct shmem *shmem, const struct profile *profile)
{
	struct rules *posted = &shmem->board->rules;
	AUTO_FREE struct rules *rules = xcalloc(1, sizeof(*rules));
	profile_to_rules(profile, shmem->ticks_per_ns, rules);
	for (size_t i = 0; i < LENGTH(rules->classes); i++)
		posted->classes[i].threshold_ticks = rules->classes[i].threshold_ticks;
	for (size_t i = 0; i < MAX_LOOPS; i++)
		posted->backlog_limit_ticks[i] = rules->backlog_limit_ticks[i];
}
