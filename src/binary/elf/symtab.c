#include "binary/elf/symtab.h"

#include "base/text.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <gelf.h>
#include <libiberty/demangle.h>

// In libdw's form: the file's own folder, a folder within that, and the system's.
#define USUAL_SEARCH_PATH ":.debug:/usr/lib/debug"

struct symbol {
	uint64_t start, size;
	const char *name; // Borrowed from libelf.
	unsigned rank;	  // Among names for one address, the lowest is shown.
};

struct symtab {
	VEC(struct symbol) symbols;
	Dwfl_Callbacks callbacks;
	char *search_path;
	Dwfl *dwfl;
	Dwfl_Module *module;
};

static bool is_function(const GElf_Sym *symbol)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx != SHN_UNDEF;
}

static void add_symbol(struct symtab *tab, uint64_t start, uint64_t size, const char *name,
		       bool exported)
{
	if (!*name)
		return;
	// Of aliases such as read and __read, the plain and short one is the one people know.
	unsigned rank =
		!exported << 24 | MIN(strspn(name, "_"), 3U) << 16 | MIN(strlen(name), 0xffffU);
	vec_push(&tab->symbols, { start, size, name, rank });
}

static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	// The best name comes last, where a search for its address ends.
	return COMPARE(a->start, b->start) ?: COMPARE(b->rank, a->rank) ?: strcmp(b->name, a->name);
}

static struct symtab *symtab_new(const char *debug_dir)
{
	struct symtab *tab = xcalloc(1, sizeof(*tab));
	tab->search_path = debug_dir ? xasprintf("%s:" USUAL_SEARCH_PATH, debug_dir)
				     : xstrdup(USUAL_SEARCH_PATH);
	tab->callbacks = (Dwfl_Callbacks){
		.find_elf = dwfl_build_id_find_elf,
		.find_debuginfo = dwfl_standard_find_debuginfo,
		.debuginfo_path = &tab->search_path,
	};
	tab->dwfl = dwfl_begin(&tab->callbacks);
	return tab;
}

// Takes fd. With a base of 0, the module's addresses are its link-time ones.
static void add_file(struct symtab *tab, const char *path, int fd)
{
	tab->module = dwfl_report_elf(tab->dwfl, text_base_name(path), path, fd, 0, true);
	dwfl_report_end(tab->dwfl, NULL, NULL);
	if (!tab->module)
		close_fd(&fd);
	for (int i = 1, count = dwfl_module_getsymtab(tab->module); i < count; i++) {
		GElf_Sym symbol;
		GElf_Addr start;
		const char *name =
			dwfl_module_getsym_info(tab->module, i, &symbol, &start, NULL, NULL, NULL);
		if (name && is_function(&symbol))
			add_symbol(tab, start, symbol.st_size, name, false);
	}
}

struct symtab *symtab_load(const struct image *image, const char *debug_dir)
{
	struct symtab *tab = symtab_new(debug_dir);
	if (image->fd >= 0)
		add_file(tab, image->path, fcntl(image->fd, F_DUPFD_CLOEXEC, 0));
	// libdw shows one table only, and the exported names must not be lost.
	GElf_Sym symbol;
	const char *name;
	for (int i = 0; (name = image_symbol(image, i, &symbol)); i++)
		if (is_function(&symbol))
			add_symbol(tab, symbol.st_value, symbol.st_size, name, true);
	vec_sort(&tab->symbols, compare_symbols);
	return tab;
}

struct symtab *symtab_load_by_id(const struct module_id *id, const char *debug_dir)
{
	AUTO(symtab_free) struct symtab *search = symtab_new(debug_dir);
	Dwfl_Module *wanted = dwfl_report_module(search->dwfl, "wanted", 0, 1);
	if (!wanted || dwfl_module_report_build_id(wanted, id->bytes, id->length, 0) < 0)
		return NULL;
	AUTO_FREE char *path = NULL;
	int fd = dwfl_standard_find_debuginfo(wanted, NULL, "wanted", 0, NULL, NULL, 0, &path);
	if (fd < 0)
		return NULL;
	struct symtab *tab = symtab_new(debug_dir);
	add_file(tab, path ? path : "debuginfod", fd);
	vec_sort(&tab->symbols, compare_symbols);
	return tab;
}

void symtab_free(struct symtab *tab)
{
	if (!tab)
		return;
	dwfl_end(tab->dwfl);
	vec_free(&tab->symbols);
	free(tab->search_path);
	free(tab);
}

// Without parameter lists, which can fill a screen, and without a symbol version.
static char *readable_name(const char *symbol)
{
	AUTO_FREE char *bare = xasprintf("%.*s", (int)strcspn(symbol, "@"), symbol);
	AUTO_FREE char *demangled = rust_demangle(bare, 0) ?: cplus_demangle_v3(bare, 0);
	return text_printable(demangled ? demangled : bare);
}

char *symtab_name(const struct symtab *tab, uint64_t start)
{
	const struct symbol *symbol = vec_find_floor(&tab->symbols, start);
	return symbol && symbol->start == start ? readable_name(symbol->name) : NULL;
}

bool symtab_cover(const struct symtab *tab, uint64_t address, uint64_t *start, uint64_t *size)
{
	const struct symbol *symbol = vec_find_floor(&tab->symbols, address);
	if (!symbol || address - symbol->start >= symbol->size)
		return false;
	*start = symbol->start;
	*size = symbol->size;
	return true;
}

uint64_t symtab_lookup(const struct symtab *tab, const char *name)
{
	VEC_EACH(symbol, &tab->symbols) {
		if (strcmp(symbol->name, name) == 0)
			return symbol->start;
		AUTO_FREE char *readable =
			symbol->name[0] == '_' ? readable_name(symbol->name) : NULL;
		if (readable && strcmp(readable, name) == 0)
			return symbol->start;
	}
	return 0;
}

uint64_t symtab_export(const struct image *image, const char *name)
{
	enum { OLD_VERSION = 0x8000 };
	Elf_Data *versions = image_section(image, ".gnu.version", NULL);
	GElf_Sym symbol;
	const char *its_name;
	for (int i = 0; (its_name = image_symbol(image, i, &symbol)); i++) {
		GElf_Versym version;
		if (is_function(&symbol) && strcmp(its_name, name) == 0 &&
		    !(gelf_getversym(versions, i, &version) && (version & OLD_VERSION)))
			return symbol.st_value;
	}
	return 0;
}

static Dwarf_Word attribute_number(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;
	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) == 0 ? value : 0;
}

source_vec symtab_source(const struct symtab *tab, uint64_t address)
{
	source_vec lines = { 0 };
	int line = 0;
	Dwfl_Line *row = tab->module ? dwfl_module_getsrc(tab->module, address) : NULL;
	const char *file = row ? dwfl_lineinfo(row, NULL, &line, NULL, NULL, NULL) : NULL;
	if (!file)
		return lines;

	Dwarf_Addr bias;
	Dwarf_Die *unit = dwfl_module_addrdie(tab->module, address, &bias);
	Dwarf_Files *files = NULL;
	AUTO_FREE Dwarf_Die *innermost = NULL, *scopes = NULL;
	int count = 0;
	// dwarf_getscopes gives an inlined function's definition; callers are the DIE's parents.
	if (unit && dwarf_getsrcfiles(unit, &files, NULL) == 0 &&
	    dwarf_getscopes(unit, address - bias, &innermost) > 0)
		count = dwarf_getscopes_die(innermost, &scopes);
	for (int i = 0; i < count; i++) {
		if (dwarf_tag(&scopes[i]) != DW_TAG_inlined_subroutine)
			continue;
		const char *name = dwarf_diename(&scopes[i]) ?: "?";
		vec_push(&lines, { readable_name(name), text_printable(file), line });
		Dwarf_Word caller_file = attribute_number(&scopes[i], DW_AT_call_file);
		file = dwarf_filesrc(files, caller_file, NULL, NULL) ?: "?";
		line = (int)attribute_number(&scopes[i], DW_AT_call_line);
	}
	vec_push(&lines, { NULL, text_printable(file), line });
	return lines;
}

void source_vec_free(source_vec *lines)
{
	VEC_EACH(line, lines) {
		free(line->function);
		free(line->file);
	}
	vec_free(lines);
}
