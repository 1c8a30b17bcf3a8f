// Keeps every loaded module patched by its plan, as modules come and go and the phase changes.
#pragma once
#include "agent/patcher.h"

#include <link.h>

bool modules_try_lock(void); // The lock on module_table.
void modules_unlock(void);

// A segment_reader, for which the context is a struct dl_phdr_info.
const uint8_t *modules_segment_bytes(const Elf64_Phdr *segment, const void *context);
struct module_id modules_id_of(const struct dl_phdr_info *info);
struct module_id modules_executable_id(void);
void modules_start(bool is_live);
// The loader calls this before and after each change, when nothing can be running a new module.
void modules_rescan(void);
// Switches to the board's phase, unless another thread is busy with the modules.
void modules_follow_phase(void);
// As that, but only to stop tracing for good, which calls nothing of libc's and so suits a hook.
void modules_stop_if_over(void);
void modules_stop(void); // For good, whatever the board says.
// The modules' part of list_modules, retire, join and drop_pages: see abi/control.h.
void modules_list_afresh(void);
void modules_retire(void);
void modules_place(void);
void modules_drop_pages(const struct code_range *ranges, size_t count);
void modules_after_fork(void);

// For the tracer, which does not lock: an entry may be changing, but is always there to read.
const struct module *modules_list(size_t *count, uint32_t *version);
