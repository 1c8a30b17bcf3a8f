#include "report/input/culprits.h"

#include "base/text.h"
#include "guard/revise/builds.h"

#include <ctype.h>
#include <inttypes.h>

// Each of these marks a copy or a piece of a function. One such as .lto_priv.1 tells two functions
// apart, and stays.
static int source_name_length(const char *name)
{
	static const char *const suffixes[] = { ".isra.", ".constprop.", ".part." };
	size_t length = strlen(name);
	for (size_t i = 0; i < LENGTH(suffixes) && !strstr(name, ".lto_priv."); i++) {
		const char *suffix = strstr(name, suffixes[i]);
		if (suffix && isdigit((unsigned char)suffix[strlen(suffixes[i])]))
			length = MIN(length, (size_t)(suffix - name));
	}
	return (int)length;
}

char *culprit_key(const struct incident *incident)
{
	if (incident->culprit == NO_FRAME)
		return NULL;
	const struct frame *frame = &incident->tree.frames.items[incident->culprit];
	const struct frame_module *module = &incident->tree.modules.items[frame->module];
	const char *file = text_base_name(module->path);
	if (frame->name)
		return xasprintf("%.*s!%.*s", (int)builds_unversioned_length(file), file,
				 source_name_length(frame->name), frame->name);
	if (!module->id.length)
		return NULL;
	return xasprintf("%s!0x%" PRIx64, module_id_text(&module->id).text, frame->function);
}

static uint64_t file_hash(const struct frame_module *module, uint64_t process)
{
	return module->id.length ? module_id_hash(&module->id)
				 : hash_mix_text(process, module->path);
}

uint64_t culprit_place(const struct incident *incident, uint64_t process)
{
	const struct frame *frame = &incident->tree.frames.items[incident->culprit];
	return hash_mix(file_hash(&incident->tree.modules.items[frame->module],
				  frame_is_script(frame) ? 0 : process),
			frame->function);
}

struct culprit_hashes culprit_hashes(const struct incident *incident, uint64_t process)
{
	const struct frame *frame = &incident->tree.frames.items[incident->culprit];
	const struct frame_module *module = &incident->tree.modules.items[frame->module];
	uint64_t place = culprit_place(incident, process);
	// Many of an application's files share a base name, so only the whole path tells.
	if (frame_is_script(frame))
		return (struct culprit_hashes){ module_id_hash(&module->id), place, place, place };
	AUTO_FREE char *key = frame->name ? culprit_key(incident) : NULL;
	return (struct culprit_hashes){ module_id_hash(&module->id), place,
					key ? hash_mix_text(0, key) : 0,
					key ? hash_mix_text(file_hash(module, process), frame->name)
					    : 0 };
}
