#include "report/input/namer.h"

#include <sys/resource.h>

enum { MOST_OPEN = 128, DESCRIPTORS_OF_MODULE = 6, DESCRIPTORS_OF_OTHERS = 16 };

static void close_module(struct known_module *module)
{
	symtab_free(module->names);
	image_free(module->image);
}

void namer_free(struct namer *namer)
{
	VEC_EACH(module, &namer->modules)
		close_module(module);
	VEC_EACH(source, &namer->sources)
		source_vec_free(source);
	vec_free(&namer->modules);
	strings_free(&namer->names);
	vec_free(&namer->sources);
	map_free(&namer->absent);
	map_free(&namer->name_of_function);
	map_free(&namer->source_of_address);
}

static bool has_room(const struct namer *namer)
{
	struct rlimit files = { 0 };
	getrlimit(RLIMIT_NOFILE, &files);
	size_t needed = DESCRIPTORS_OF_OTHERS + (namer->modules.count + 1) * DESCRIPTORS_OF_MODULE;
	return !namer->modules.count ||
	       (namer->modules.count < MOST_OPEN && needed <= files.rlim_cur);
}

static struct known_module take_module(struct namer *namer, struct known_module *place)
{
	struct known_module taken = *place;
	memmove(place, place + 1, (vec_last(&namer->modules) - place) * sizeof(*place));
	namer->modules.count--;
	return taken;
}

static struct known_module open_module(const struct frame_module *module, const char *debug_dir)
{
	struct known_module known = { module->id };
	if (!error_discard(image_open(module->path, &known.image)) &&
	    !module_id_equal(&known.image->id, &module->id))
		image_free(take(&known.image));
	known.image = known.image ?: image_open_perf_copy(&module->id);
	known.names = known.image ? symtab_load(known.image, debug_dir)
				  : symtab_load_by_id(&module->id, debug_dir);
	return known;
}

const struct known_module *namer_module(struct namer *namer, const struct frame_module *module)
{
	static const struct known_module nothing;
	if (!module->id.length || map_get(&namer->absent, module_id_hash(&module->id)))
		return &nothing;
	VEC_EACH(known, &namer->modules)
		if (module_id_equal(&known->id, &module->id))
			return vec_push(&namer->modules, take_module(namer, known));
	if (!has_room(namer)) {
		struct known_module oldest = take_module(namer, namer->modules.items);
		close_module(&oldest);
	}
	struct known_module known = open_module(module, namer->debug_dir);
	if (known.image || known.names)
		return vec_push(&namer->modules, known);
	*map_at(&namer->absent, module_id_hash(&module->id)) = true;
	return &nothing;
}

static const char *name_of(struct namer *namer, const struct frame_module *module, uint64_t start)
{
	uint64_t *known =
		map_at(&namer->name_of_function, hash_mix(module_id_hash(&module->id), start));
	if (!*known) {
		const struct symtab *names = namer_module(namer, module)->names;
		vec_push(&namer->names, names ? symtab_name(names, start) : NULL);
		*known = namer->names.count;
	}
	return namer->names.items[*known - 1];
}

void namer_fill_in(struct namer *namer, struct call_tree *tree)
{
	VEC_EACH(frame, &tree->frames)
		if (!frame->name)
			frame->name = xstrdup(name_of(namer, &tree->modules.items[frame->module],
						      frame->function));
}

source_vec namer_source(struct namer *namer, const struct call_tree *tree, int32_t index)
{
	const struct frame *frame = &tree->frames.items[index];
	const struct frame_module *module = &tree->modules.items[frame->module];
	uint64_t file = frame->line ? hash_mix_text(0, module->path) : module_id_hash(&module->id);
	uint64_t *known = map_at(&namer->source_of_address, hash_mix(file, frame->address));
	if (!*known) {
		const struct symtab *names = namer_module(namer, module)->names;
		source_vec *lines =
			vec_push(&namer->sources,
				 names ? symtab_source(names, frame->address) : (source_vec){ 0 });
		if (frame->line > 0)
			vec_push(lines, { NULL, xstrdup(module->path), frame->line });
		*known = namer->sources.count;
	}
	return namer->sources.items[*known - 1];
}
