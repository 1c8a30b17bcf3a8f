// Reads and changes the loader's bindings. It writes only to modules' data, never to their code.
#pragma once
#include "agent/pages.h"

#include <link.h>

#define EACH_SEGMENT(each, module)                           \
	for (const Elf64_Phdr *(each) = (module)->dlpi_phdr; \
	     (each) < (module)->dlpi_phdr + (module)->dlpi_phnum; (each)++)

// The loaded segment that holds the address, or NULL.
const Elf64_Phdr *bindings_segment_at(const struct dl_phdr_info *module, uintptr_t address);
// Writes one word, even if it is read-only. False if it may share a page with code.
bool bindings_write(const struct dl_phdr_info *module, const void *word, uint64_t value);

// That library's own function of this name, whatever else has it too, and the code that it lies in.
void *bindings_find(const char *library, const char *name, struct code_range *code);

struct dl_phdr_info bindings_executable(void); // Takes the loader's lock.
// The loader's own. A program that names _r_debug has a copy of it, which never changes.
const struct r_debug *bindings_find_loader_state(void);

struct redirection {
	uintptr_t from, to;
};

// Sends all other modules' uses of these functions of the C library elsewhere: those that the
// loader has bound, and those that it has yet to. False if any could not be changed.
bool bindings_redirect(const struct redirection *list, size_t count);
