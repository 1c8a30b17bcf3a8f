#include "guard/link/guards.h"

#include "base/notice.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "binary/patch/plan.h"
#include "binary/patch/survey.h"
#include "guard/link/mapped.h"

// One module's plan in the making. Its file is read only if something in it is to be patched.
struct draft {
	const struct profile_module *module;
	struct image *image;
	function_vec functions;
	patch_vec patches;
};

static void draft_free(struct draft *draft)
{
	image_free(draft->image);
	vec_free(&draft->functions);
	vec_free(&draft->patches);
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
static struct patch *add_patch(struct draft *draft, const struct profile_function *wanted)
{
	const struct function *function = functions_find(&draft->functions, wanted->start.address);
	struct arch_site site;
	if (!function || function->start != wanted->start.address ||
	    survey_function(draft->image, &draft->functions, function, &site))
		return NULL;
	return patch_for(&draft->patches, &site);
}

static struct error *unpatchable(const struct draft *draft, const struct profile_function *wanted)
{
	return error_new("the profile is damaged: %s is not a function of %s that can be patched",
			 wanted->name, draft->module->path);
}

static struct error *add_marker(struct draft *draft, const struct profile_marker *marker,
				uint32_t number, uint32_t module)
{
	VEC_EACH(callee, &marker->callees) {
		if (callee->start.module != module)
			continue;
		struct patch *patch = add_patch(draft, callee);
		if (!patch)
			return unpatchable(draft, callee);
		if (!patch->marker)
			patch->marker = number;
	}
	return NULL;
}

static struct error *add_markers(struct draft *draft, const struct profile *profile,
				 uint32_t module)
{
	uint32_t number = 0;
	VEC_EACH(loop, &profile->loops) {
		VEC_EACH(marker, &loop->markers) {
			struct error *err = add_marker(draft, marker, ++number, module);
			if (err)
				return err;
		}
	}
	return NULL;
}

static struct error *add_guards(struct draft *draft, const struct profile *profile, uint32_t module)
{
	for (uint32_t i = 0; i < profile->guards.count; i++) {
		const struct profile_function *guard = &profile->guards.items[i];
		if (guard->start.module != module)
			continue;
		struct patch *patch = add_patch(draft, guard);
		if (!patch)
			return unpatchable(draft, guard);
		patch->guard = i + 1;
	}
	return NULL;
}

static void add_libc_calls(struct draft *draft, const struct board *board)
{
	uint64_t wrapped = 0;
	for (enum libc_call call = 0; call < CALL_COUNT; call++)
		if (call_needs_wrapper(call, board->rules.idle_calls, board->stops_by_ptrace))
			wrapped |= call_bit(call);
	patch_libc_calls(draft->image, &draft->functions, wrapped, calls_with_role(ROLE_INPUT),
			 &draft->patches);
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

static struct error *open_module(struct draft *draft, const char *other_path)
{
	const struct profile_module *module = draft->module;
	if (other_path && !error_discard(open_same_build(other_path, &module->id, &draft->image)))
		return NULL;
	return open_same_build(module->path, &module->id, &draft->image);
}

// The C library is often upgraded alone, and its calls are found by name, so any build will do.
static struct error *open_libc(struct draft *draft)
{
	return image_open(draft->module->path, &draft->image);
}

static struct error *open_loaded(struct draft *draft, pid_t pid, bool is_pinned)
{
	const struct profile_module *module = draft->module;
	draft->image = mapped_open_module(pid, module->path, is_pinned ? &module->id : NULL);
	if (!draft->image)
		return error_new("the %s of process %d is not the profile's, or cannot be read",
				 text_base_name(module->path), pid);
	return NULL;
}

static struct error *add_sites(struct draft *draft, const struct profile *profile, uint32_t module)
{
	draft->functions = functions_read(draft->image);
	return add_markers(draft, profile, module) ?: add_guards(draft, profile, module);
}

static struct error *post_module(struct exchange *exchange, const struct profile *profile,
				 uint32_t index, const char *executable)
{
	CLEANUP(draft_free) struct draft draft = { .module = &profile->modules.items[index] };
	bool is_libc = system_is_libc(draft.module->path), is_needed = holds_loop(profile, index);
	bool is_pinned = is_needed || holds_guard(profile, index);
	if (!is_libc && !is_pinned)
		return NULL;
	struct error *err;
	if (exchange->attached)
		err = open_loaded(&draft, exchange->attached, is_pinned);
	else if (is_pinned)
		err = open_module(&draft, index == 0 ? executable : NULL);
	else
		err = open_libc(&draft);
	if (err && !is_needed && !is_libc) {
		notice_with_detail(
			err->message,
			"The types that it tells apart will go untyped until you learn a new profile.");
		error_free(err);
		return NULL;
	}
	if (!err && !exchange->is_injected)
		err = add_sites(&draft, profile, index);
	if (err)
		return err;
	if (is_libc && !exchange->is_injected)
		add_libc_calls(&draft, exchange->board);
	AUTO_FREE struct plan *plan = plan_build(draft.image, PHASE_GUARD, index, &draft.patches);
	if (!exchange_post_plan(exchange, plan))
		return error_new("the profile has more guards than there is room for");
	return NULL;
}

struct error *guards_list(const struct profile *profile, uint32_t module, struct image *image,
			  patch_vec *out)
{
	struct draft draft = { &profile->modules.items[module], image };
	struct error *err = add_sites(&draft, profile, module);
	vec_free(&draft.functions);
	*out = draft.patches;
	return err;
}

struct error *guards_post(struct exchange *exchange, const struct profile *profile,
			  const char *executable, bool judges)
{
	struct rules *rules = &exchange->board->rules;
	profile_to_rules(profile, exchange->ticks_per_ns, rules);
	for (size_t i = 0; !judges && i < LENGTH(rules->classes); i++)
		rules->classes[i].threshold_ticks = UINT64_MAX;
	for (uint32_t i = 0; i < profile->modules.count; i++) {
		struct error *err = post_module(exchange, profile, i, executable);
		if (err)
			return error_hint(err, "Make a new profile with 'perfguard learn'.");
	}
	exchange->board->executable = profile->modules.items[0].id;
	exchange->board->phase = judges ? PHASE_GUARD : PHASE_TIME;
	return NULL;
}

// Agents are reading the rules meanwhile, so only the numbers that differ are written.
void guards_start_judging(struct exchange *exchange, const struct profile *profile)
{
	struct rules *posted = &exchange->board->rules;
	AUTO_FREE struct rules *rules = xcalloc(1, sizeof(*rules));
	profile_to_rules(profile, exchange->ticks_per_ns, rules);
	for (size_t i = 0; i < LENGTH(rules->classes); i++)
		posted->classes[i].threshold_ticks = rules->classes[i].threshold_ticks;
	for (size_t i = 0; i < MAX_LOOPS; i++)
		posted->backlog_limit_ticks[i] = rules->backlog_limit_ticks[i];
	exchange->board->phase = PHASE_GUARD;
}
