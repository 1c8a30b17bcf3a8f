// A copy of an ELF file that grows by segments at its end. No code and no data of the original
// changes its address, so symbols, debug files and the profile all stay true. libelf is not used
// for writing: it would move bytes that belong to no section.
#pragma once
#include "base/vec.h"
#include "binary/elf/image.h"

struct copy {
	const struct image *image;
	byte_vec bytes;
	Elf64_Ehdr header;
	VEC(Elf64_Phdr) segments;
	VEC(Elf64_Shdr) sections;
	byte_vec names;	  // Of the sections.
	size_t last_load; // Its index in the segments.
};

// Free *out even after an error.
MUST_CHECK struct error *copy_open(const struct image *image, struct copy *out);
void copy_free(struct copy *copy);

// The copy's bytes at an address of the original, or NULL unless all of them are in the file.
uint8_t *copy_at(struct copy *copy, uint64_t address, size_t size);
// The address of the value of the first dynamic entry with this tag, or 0.
uint64_t copy_find_dynamic(const struct copy *copy, int64_t tag);

uint64_t copy_next_page(const struct copy *copy); // Where the next segment will start.
void copy_begin_segment(struct copy *copy, uint32_t flags);
uint64_t copy_next_address(const struct copy *copy, size_t alignment);
// These two add to the newest segment. A note also gets a program header.
void copy_add_section(struct copy *copy, const char *name, uint32_t type, size_t alignment,
		      const void *contents, size_t size);
// The section, if there is one, takes a new place, and all that named the old one follows.
void copy_replace_section(struct copy *copy, const char *name, size_t alignment,
			  const byte_vec *contents);

// Writes the headers. After this, `bytes` is the file.
MUST_CHECK struct error *copy_finish(struct copy *copy);
