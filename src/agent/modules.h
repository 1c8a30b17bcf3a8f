// Keeps every loaded module patched by its plan, as modules come and go and the phase changes.
#pragma once
#include "agent/agent.h"

#include <link.h>

struct module {
	const Elf64_Phdr *segments; // NULL for an unused entry.
	size_t segment_count;
	uintptr_t bias;
	struct module_id id;
	bool is_loaded;
	const struct plan *plan; // The one in force, or NULL.
	uint8_t *stubs;		 // Its code.
};

struct module_id modules_executable_id(void);
void modules_start(void);
// The loader calls this before and after each change, when nothing can be running a new module.
void modules_rescan(void);
// Turns from tracing to guarding, unless another thread is busy with the modules.
void modules_follow_phase(void);
void modules_after_fork(void);

// For the tracer, which does not lock: an entry may be changing, but is always there to read.
const struct module *modules_list(size_t *count, uint32_t *version);
