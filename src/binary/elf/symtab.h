// The names of one module's functions, by link-time address. They come from the file's own tables,
// from MiniDebugInfo, and from a separate debug file if libdw finds one: by debug link, by build
// ID, or through debuginfod where DEBUGINFOD_URLS is set. A table is for one thread.
#pragma once
#include "base/vec.h"
#include "binary/elf/image.h"

struct symtab;
// It borrows from the image. debug_dir, a full path or NULL, is searched first.
struct symtab *symtab_load(const struct image *image, const char *debug_dir);
// For a module whose own file is not here, so that only a debug file can name it. May be NULL.
struct symtab *symtab_load_by_id(const struct module_id *id, const char *debug_dir);
void symtab_free(struct symtab *tab); // Accepts NULL.
DEFINE_AUTO(struct symtab *, symtab_free)

// The demangled and printable name of the function that starts just there, or NULL. It is the
// caller's. An exported name is preferred, and a neighbour's is never borrowed.
char *symtab_name(const struct symtab *tab, uint64_t start);
// Finds the function that covers the address by the symbols' sizes, for code with no unwind rules.
bool symtab_cover(const struct symtab *tab, uint64_t address, uint64_t *start, uint64_t *size);
// The start of the function with this name, mangled or not, or 0.
uint64_t symtab_lookup(const struct symtab *tab, const char *name);

// The start of the function that the file exports under this name, in its default version, or 0.
uint64_t symtab_export(const struct image *image, const char *name);

struct source_line {
	char *function; // NULL for the physical frame itself.
	char *file;
	int line;
};
typedef VEC(struct source_line) source_vec;

// Where DWARF has them: the calls inlined at the address, innermost first, then the frame itself.
source_vec symtab_source(const struct symtab *tab, uint64_t address);
void source_vec_free(source_vec *lines);
