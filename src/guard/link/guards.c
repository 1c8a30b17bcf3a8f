#include "guard/link/guards.h"

#include "base/notice.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "binary/patch/sites.h"
#include "guard/link/mapped.h"

// What one module's plan is built from. Its file is read only if something in it is to be patched.
struct plan_source {
	const struct profile *profile;
	uint32_t module;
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

// Passes over a function of another module. Both numbers count from 1, and one of them is 0.
static struct error *add_patch(struct plan_source *source, const struct profile_function *wanted,
			       uint32_t marker, uint32_t guard)
{
	if (wanted->start.module != source->module)
		return NULL;
	const struct function *function = functions_find(&source->functions, wanted->start.address);
	struct arch_site site;
	if (!function || function->start != wanted->start.address ||
	    sites_check_function(source->image, &source->functions, function, &site))
		return error_new(
			"the profile is damaged: %s is not a function of %s that can be patched",
			wanted->name, source->profile->modules.items[source->module].path);
	struct patch *patch = patch_for(&source->patches, &site);
	patch->marker = patch->marker ?: marker;
	patch->guard = guard ?: patch->guard;
	return NULL;
}

static struct error *add_sites(struct plan_source *source)
{
	const struct profile *profile = source->profile;
	source->functions = functions_read(source->image);
	struct error *err = NULL;
	uint32_t number = 0;
	VEC_EACH(loop, &profile->loops) {
		VEC_EACH(marker, &loop->markers) {
			number++;
			VEC_EACH(callee, &marker->callees)
				err = err ?: add_patch(source, callee, number, 0);
		}
	}
	for (uint32_t i = 0; i < profile->guards.count && !err; i++)
		err = add_patch(source, &profile->guards.items[i], 0, i + 1);
	return err;
}

static void add_libc_calls(struct plan_source *source, const struct board *board)
{
	for (enum libc_call call = 0; call < CALL_COUNT; call++)
		if (rules_need_wrapper(&board->rules, call, board->stops_by_ptrace))
			patch_libc_call(source->image, &source->functions, call, &source->patches);
}

static bool holds_idle_wait(const struct profile *profile, uint32_t module)
{
	VEC_EACH(loop, &profile->loops)
		VEC_EACH(wait, &loop->waits)
			for (unsigned i = 0; i < wait->frame_count; i++)
				if (wait->frames[i].returns_to.module == module)
					return true;
	return false;
}

// The agent has one way on from each wrapper, so only the first OpenSSL gets them. And an idle wait
// is known by the distances between its callers, which a wrapper's frame among them would change.
static bool may_wrap_openssl(const struct profile *profile, uint32_t module)
{
	uint32_t first = 0;
	while (first < module && !system_is_openssl(profile->modules.items[first].path))
		first++;
	return first == module && system_is_openssl(profile->modules.items[module].path) &&
	       !holds_idle_wait(profile, module);
}

static bool holds_loop(const struct profile *profile, uint32_t module)
{
	bool holds = module == 0 || holds_idle_wait(profile, module);
	VEC_EACH(loop, &profile->loops) {
		VEC_EACH(marker, &loop->markers) {
			holds |= marker->returns_to.module == module;
			VEC_EACH(callee, &marker->callees)
				holds |= callee->start.module == module;
		}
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

// The image is the caller's even after an error. A module that is not pinned is the C library or
// OpenSSL. Those are often upgraded alone, and their calls are found by name, so any build will do.
static struct error *open_module(const struct profile_module *module, bool is_pinned,
				 pid_t attached, const char *other_path, struct image **out)
{
	if (attached) {
		*out = mapped_open_module(attached, module->path, is_pinned ? &module->id : NULL);
		if (*out)
			return NULL;
		return error_new("the %s of process %d is not the profile's, or cannot be read",
				 text_base_name(module->path), attached);
	}
	if (!is_pinned)
		return image_open(module->path, out);
	*out = other_path ? mapped_open_module(0, other_path, &module->id) : NULL;
	if (*out)
		return NULL;
	struct error *err = image_open(module->path, out);
	if (!err && !module_id_equal(&(*out)->id, &module->id))
		return error_new("%s has changed since the profile was made", module->path);
	return err;
}

static struct error *post_module(struct shmem *shmem, const struct profile *profile, uint32_t index,
				 const char *executable)
{
	CLEANUP(source_free) struct plan_source source = { profile, index };
	const struct profile_module *module = &profile->modules.items[index];
	bool is_libc = system_is_libc(module->path), is_needed = holds_loop(profile, index);
	bool is_pinned = is_needed || holds_guard(profile, index);
	bool wraps_openssl = !shmem->is_injected && may_wrap_openssl(profile, index);
	if (!is_libc && !is_pinned && !wraps_openssl)
		return NULL;
	struct error *err = open_module(module, is_pinned, shmem->attached,
					index == 0 ? executable : NULL, &source.image);
	if (!is_libc && !is_pinned && error_discard(take(&err)))
		return NULL;
	if (err && !is_needed && !is_libc) {
		notice_with_detail(
			err->message,
			"The types that it tells apart will go untyped until you learn a new profile.");
		error_free(err);
		return NULL;
	}
	if (!err && !shmem->is_injected)
		err = add_sites(&source);
	if (err)
		return err;
	if (is_libc && !shmem->is_injected)
		add_libc_calls(&source, shmem->board);
	if (wraps_openssl)
		patch_openssl_calls(source.image, &source.functions, &source.patches);
	AUTO_FREE struct plan *plan = plan_build(source.image, PHASE_GUARD, index, &source.patches);
	if (!shmem_post_plan(shmem, plan))
		return error_new("the profile has more guards than there is room for");
	return NULL;
}

struct error *guards_list(const struct profile *profile, uint32_t module, struct image *image,
			  patch_vec *out)
{
	struct plan_source source = { profile, module, image };
	struct error *err = add_sites(&source);
	vec_free(&source.functions);
	*out = source.patches;
	return err;
}

struct error *guards_post(struct shmem *shmem, const struct profile *profile,
			  const char *executable, bool judges)
{
	struct rules *rules = &shmem->board->rules;
	profile_to_rules(profile, shmem->ticks_per_ns, rules);
	// Only a reply shows where a request ends, and so that what follows is no body.
	rules->sees_replies |= shmem->board->request_level != LEVEL_VERB;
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
	posted->late_reply_ticks = rules->late_reply_ticks;
	posted->sees_replies = rules->sees_replies || shmem->board->request_level != LEVEL_VERB;
}
