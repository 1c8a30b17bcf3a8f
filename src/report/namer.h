// Names frames at the time of the report, from whatever files and debug files this machine has.
// A file is used only if it is the very build that the incident was in.
#pragma once
#include "elf/symtab.h"
#include "store/incident.h"

struct known_module {
	struct module_id id;
	struct image *image;  // NULL unless that very build is here.
	struct symtab *names; // NULL if nothing was found.
};

struct namer {
	const char *debug_dir; // May be NULL.
	VEC(struct known_module) modules;
};

void namer_free(struct namer *namer);
// Valid until the next call.
const struct known_module *namer_module(struct namer *namer, const struct frame_module *module);
void namer_fill_in(struct namer *namer, struct call_tree *tree); // The frames that have no name.
source_vec namer_source(struct namer *namer, const struct call_tree *tree, int32_t frame);
