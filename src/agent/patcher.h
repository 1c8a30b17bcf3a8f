// Carries out a plan: places its stubs, and points the sites at them.
#pragma once
#include "agent/modules.h"
#include "agent/pages.h"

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
size_t patcher_shed(struct module *module, const struct code_map *map, size_t most);
void patcher_disown_retired(void); // No thread may be in the stubs of a plan that was replaced.
bool patcher_free_one(void);	   // Of those. False if there is none.
// Frees the plan and the stubs of a module that has been unloaded, and empties its entry.
void patcher_forget(struct module *module);
