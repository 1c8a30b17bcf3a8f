// One ELF file for this CPU, mapped, and seen by link-time address. Its contents are not trusted.
#pragma once
#include "abi/identity.h"
#include "base/error.h"

#include <libelf.h>

struct image {
	char *path;
	int fd; // -1 for an image made from memory.
	Elf *elf;
	const uint8_t *data;
	size_t size;
	const Elf64_Ehdr *header;
	const Elf64_Phdr *segments;
	size_t segment_count;
	struct module_id id;
	Elf_Data *symbols, *symbol_names; // The dynamic ones. Either may be NULL.
};

// Fails with the code ENOEXEC if the file is not ELF at all.
MUST_CHECK struct error *image_open(const char *path, struct image **out);
// The memory must outlive the image.
MUST_CHECK struct error *image_from_memory(const char *name, void *memory, size_t size,
					   struct image **out);
// The copy that perf keeps of each build that it has sampled, or NULL.
struct image *image_open_perf_copy(const struct module_id *id);
// perf pads a short build ID with zeros, so lengths are not compared. An empty id fits any.
bool image_is_build(const struct image *image, const struct module_id *id);
void image_free(struct image *image); // Accepts NULL.
DEFINE_AUTO(struct image *, image_free)

// The file's bytes at an address, or NULL. *available says how many follow in that segment.
const uint8_t *image_bytes(const struct image *image, uint64_t address, size_t *available);
// The length of the string constant at an address, or 0. It is cut at `longest`, and then has no
// NUL.
size_t image_text(const struct image *image, uint64_t address, size_t longest, const char **text);
segment_reader image_segment_bytes; // The context is the image.
// The load bias, given a mapping of its code at `start`, from this offset. Accepts a NULL image.
uint64_t image_bias(const struct image *image, uint64_t start, uint64_t offset);
bool image_is_code(const struct image *image, uint64_t address);
const Elf64_Phdr *image_segment(const struct image *image, uint32_t type);
// The section's contents as libelf converts them, or NULL.
Elf_Data *image_section(const struct image *image, const char *name, uint64_t *address);
// Reads a dynamic symbol and returns its name, which is empty if damaged; or NULL past the last.
// Unlike image_section it changes nothing in libelf, so any thread may call it.
const char *image_symbol(const struct image *image, int index, Elf64_Sym *out);

const char *image_interpreter(const struct image *image); // NULL for a static program.
bool image_has_text_relocations(const struct image *image);
// The address of a function or variable that it exports, or 0.
uint64_t image_export(const struct image *image, const char *name);
bool image_imports(const struct image *image, const char *symbol);
