// Carries out a plan: places its stubs, and points the sites at them.
#pragma once
#include "agent/modules.h"

// Replaces the module's plan with another, or with none. While other threads may be running the
// code (`is_live`), a jump is only ever changed or removed: a new one could cover an instruction
// that some thread is about to run. Whatever cannot be done is counted as a trouble. Returns false
// if the plan's jumps are left for `attach` to write.
bool patcher_apply(struct module *module, const struct plan *plan, bool is_live);
// Places the stubs alone, for someone outside to write the jumps.
void patcher_place(struct module *module, const struct plan *plan);
// Sets the module's stubs aside, to be freed once no thread can be in them.
void patcher_retire(const struct module *module);
void patcher_free_retired(void);
// Frees the stubs of a module that has been unloaded.
void patcher_forget(const struct module *module);
