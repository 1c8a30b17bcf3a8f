// Names frames at the time of the report, from whatever files and debug files this machine has.
// A file is used only if it is the very build that the incident was in.
#pragma once
#include "base/map.h"
#include "binary/elf/symtab.h"
#include "model/incident.h"

struct known_module {
	struct module_id id;
	struct image *image;  // NULL unless that very build is here.
	struct symtab *names; // NULL if nothing was found.
};

// A fleet has more builds than we may keep open, so answers outlive the files that gave them.
struct namer {
	const char *debug_dir;		  // May be NULL.
	VEC(struct known_module) modules; // Those that are open, the most recently used last.
	struct map absent;		  // A set of hashes of the builds of which nothing is here.
	string_vec names;
	VEC(source_vec) sources;
	struct map name_of_function, source_of_address; // To a place in those lists, plus 1.
};

void namer_free(struct namer *namer); // Leaves it fit for use.
// Valid until the next call.
const struct known_module *namer_module(struct namer *namer, const struct frame_module *module);
void namer_fill_in(struct namer *namer, struct call_tree *tree); // The frames that have no name.
// The result is borrowed from the namer.
source_vec namer_source(struct namer *namer, const struct call_tree *tree, int32_t frame);
