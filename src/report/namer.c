#include "report/namer.h"

void namer_free(struct namer *namer)
{
	VEC_EACH(module, &namer->modules) {
		symtab_free(module->names);
		image_free(module->image);
	}
	vec_free(&namer->modules);
}

const struct known_module *namer_module(struct namer *namer, const struct frame_module *module)
{
	VEC_EACH(known, &namer->modules)
		if (module_id_equal(&known->id, &module->id))
			return known;
	struct known_module *known = vec_push(&namer->modules, { module->id });
	if (!module->id.length)
		return known;
	if (!error_discard(image_open(module->path, &known->image)) &&
	    !module_id_equal(&known->image->id, &module->id))
		image_free(take(&known->image));
	known->image = known->image ?: image_open_perf_copy(&module->id);
	known->names = known->image ? symtab_load(known->image, namer->debug_dir)
				    : symtab_load_by_id(&module->id, namer->debug_dir);
	return known;
}

static const struct symtab *names_of(struct namer *namer, const struct frame_module *module)
{
	return namer_module(namer, module)->names;
}

void namer_fill_in(struct namer *namer, struct call_tree *tree)
{
	VEC_EACH(frame, &tree->frames) {
		const struct symtab *names =
			frame->name ? NULL : names_of(namer, &tree->modules.items[frame->module]);
		if (names)
			frame->name = symtab_name(names, frame->function);
	}
}

source_vec namer_source(struct namer *namer, const struct call_tree *tree, int32_t index)
{
	const struct frame *frame = &tree->frames.items[index];
	const struct symtab *names = names_of(namer, &tree->modules.items[frame->module]);
	return names ? symtab_source(names, frame->address) : (source_vec){ 0 };
}
