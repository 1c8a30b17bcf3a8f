// Writes to the program's pages of code, and gives them back to their files. Each is left with the
// protection that the program gave it.
#pragma once
#include "abi/control.h"
#include "agent/agent.h"

// What is known of the code's mappings. Of a page that is in no range, the kernel is asked.
struct code_map {
	const struct code_range *ranges;
	size_t count;
	bool is_stale; // The program may have changed their protection since.
};

static inline struct code_range pages_of_segment(const Elf64_Phdr *segment, uintptr_t bias)
{
	uintptr_t start = bias + segment->p_vaddr;
	return (struct code_range){ page_start(start),
				    ROUND_UP(start + segment->p_memsz, ARCH_PAGE_SIZE) };
}

// From /proc/self/maps; or, if that is out of reach, as they were at the last call.
struct code_map pages_read_map(void);

bool pages_are_readable(const struct code_map *map, const void *address, size_t size);
bool pages_can_be_dropped(const struct code_map *map, uintptr_t page);
// The private copies go, and the file's own pages come back, each in one step.
void pages_drop(uintptr_t start, size_t size);

// Keeps some code writable between writes. Set the first two fields, and zero the rest.
struct code_writer {
	const struct code_map *map;
	bool is_live; // Other threads may be running the code.
	struct code_range open;
	enum { WRITES_DIRECTLY, WRITES_UNPROTECTED, WRITES_THROUGH_PROC } way;
};

bool pages_write_site(struct code_writer *writer, uint8_t *site,
		      const uint8_t bytes[ARCH_JUMP_SIZE]);
void pages_finish_writing(struct code_writer *writer);
// Where no page may be both writable and executable, most kernels will still write for us.
bool pages_write_through_proc(void *to, const void *from, size_t size);
