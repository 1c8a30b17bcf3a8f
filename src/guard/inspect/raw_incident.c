#include "guard/inspect/raw_incident.h"

#include "binary/elf/system.h"
#include "binary/patch/sites.h"
#include "guard/inspect/culprit.h"
#include "guard/inspect/hints.h"

void raw_incident_free(struct raw_incident *raw)
{
	incident_free(raw->incident);
	vec_free(&raw->files);
}

bool raw_frame_is_home(const struct profile *profile, const struct profile_loop *loop,
		       const struct mapped_file *file, uint64_t function)
{
	VEC_EACH(home, &loop->homes)
		if (home->start.address == function &&
		    (int)home->start.module == profile_find_module(profile, &file->id))
			return true;
	return false;
}

static bool is_traceable(const struct mapped_file *file, uint64_t start)
{
	const struct function *function = functions_find(&file->functions, start);
	struct arch_site site;
	return !file->is_system && function &&
	       sites_check_function(file->image, &file->functions, function, &site) == SITE_OK;
}

// An untyped unit is compared with every type.
static bool was_seen(const struct profile *profile, uint32_t class, uint64_t key)
{
	for (uint32_t i = 0; i < profile->types.count; i++)
		if ((i == class || class >= profile->types.count) &&
		    u64_set_has(&profile->types.items[i].functions, key))
			return true;
	return false;
}

static struct frame_facts gather_facts(const struct profile *profile, uint32_t class,
				       const struct mapped_file *file, const struct frame *frame)
{
	int module = profile_find_module(profile, &file->id);
	uint64_t key = location_key((struct location){ module, frame->function });
	struct frame_facts facts = {
		.is_system = file->is_system || !file->image ||
			     (frame->name && system_has_function(frame->name)),
		.is_waiting_code = u64_set_has(&profile->waiting_code, key),
		.is_library = module != 0,
		.origin = file->origin,
	};
	facts.is_new = !facts.is_waiting_code && !was_seen(profile, class, key) &&
		       is_traceable(file, frame->function);
	VEC_EACH(loop, &profile->loops)
		facts.is_home |= raw_frame_is_home(profile, loop, file, frame->function);
	return facts;
}

void raw_incident_resolve(struct raw_incident *raw, const struct profile *profile)
{
	struct call_tree *tree = &raw->incident->tree;
	AUTO_VEC VEC(struct frame_facts) facts = { 0 };
	VEC_EACH(frame, &tree->frames) {
		struct mapped_file *file = raw->files.items[frame->module];
		if (file->image && !file->names)
			file->names = symtab_load(file->image, NULL);
		if (file->names)
			frame->name = symtab_name(file->names, frame->function);
		vec_push(&facts, gather_facts(profile, raw->class, file, frame));
	}
	culprit_choose(raw->incident, facts.items);
	hints_add(raw->incident, &raw->files);
}
