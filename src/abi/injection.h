// What `inject` builds into a file, for the agent and the supervisor to find. It opens a read-only
// segment of its own, and the text of the profile follows it.
#pragma once
#include "abi/board.h"

#define INJECTION_MAGIC "perfguard guards"
#define INJECTION_ENTRY "perfguard_start_injected" // The agent's only export.
#define STORE_VARIABLE "PERFGUARD_STORE"

struct injection {
	char magic[sizeof(INJECTION_MAGIC) - 1];
	uint32_t version; // ABI_VERSION, for the trampolines know the shape of a slot.
	uint32_t profile_size;
	uint64_t profile_hash; // Files work together only if they have the same.
	// The agent fills these in, in memory. Until it has, trampolines do nothing.
	uint64_t marker_hook;
	int64_t slot_offset; // Of the slot pointer from the thread pointer.
};

// The module's injection, or NULL.
static inline const struct injection *injection_find(const Elf64_Phdr *segments, size_t count,
						     segment_reader *bytes_of, const void *context)
{
	for (const Elf64_Phdr *at = segments; at < segments + count; at++) {
		bool may_hold = at->p_type == PT_LOAD && at->p_flags == PF_R &&
				at->p_filesz >= sizeof(struct injection) &&
				at->p_offset % _Alignof(struct injection) == 0;
		const struct injection *found =
			may_hold ? (const void *)bytes_of(at, context) : NULL;
		if (found && memcmp(found->magic, INJECTION_MAGIC, sizeof(found->magic)) == 0 &&
		    found->profile_size <= at->p_filesz - sizeof(*found))
			return found;
	}
	return NULL;
}
