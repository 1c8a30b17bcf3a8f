// Carries out a plan: places its stubs, and points the sites at them.
#pragma once
#include "agent/pages.h"

extern struct module_table module_table __attribute__((visibility("hidden")));

enum patch_outcome {
	PATCH_DONE,
	PATCH_UNWRITTEN, // The plan is in force, but some of its stubs or jumps are missing.
	PATCH_STUCK,	 // The old plan is still in force, since its jumps cannot be taken out.
};

// Replaces the module's plan with another, which it takes, or with none. While other threads may be
// running the code (`is_live`), a jump is only ever changed or removed: a new one could cover an
// instruction that some thread is about to run.
enum patch_outcome patcher_apply(struct module *module, const struct plan *plan,
				 const struct code_map *map, bool is_live);
// Takes the plan and makes room for its stubs, for the supervisor to write them and the jumps.
// The module must have no jumps.
void patcher_place(struct module *module, const struct plan *plan);
// Goes on giving the patched pages back to the file. Returns how many of `most` it looked at.
size_t patcher_drop_pages(struct module *module, const struct code_map *map, size_t most);
// Marks the stubs of the plans that were replaced so far. No thread may be in them.
void patcher_mark_freeable(void);
bool patcher_free_one(void); // Frees stubs that were marked. False if there are none.
// Frees the plan and the stubs of a module that has been unloaded, and empties its entry.
void patcher_forget(struct module *module);

#define EACH_MODULE(each)                                   \
	for (struct module * (each) = module_table.entries; \
	     (each) < module_table.entries + module_table.count; (each)++)
