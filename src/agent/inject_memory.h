// Changes to a loaded module's data. Its code is never written.
#pragma once
#include "agent/agent.h"

#include <link.h>

// A segment_reader, for which the context is a struct dl_phdr_info.
const uint8_t *inject_segment_bytes(const Elf64_Phdr *segment, const void *module);
// Writes one word, even if it is read-only. False if it shares a segment with code.
bool inject_write(const struct dl_phdr_info *module, const void *word, uint64_t value);

struct redirection {
	uintptr_t from, to;
};

// Sends all other modules' uses of these functions of the C library elsewhere: those that the
// loader has bound, and those that it has yet to. False if any could not be changed.
bool inject_redirect(const struct redirection *list, size_t count);
