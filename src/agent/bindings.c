#include "agent/bindings.h"

#include "agent/libc.h"

struct redirections {
	const struct redirection *list;
	size_t count;
	bool has_failed;
	unsigned long long loads; // As many as the loader had finished, when we last made sure.
};

const Elf64_Phdr *bindings_segment_at(const struct dl_phdr_info *module, uintptr_t address)
{
	EACH_SEGMENT(at, module)
		if (at->p_type == PT_LOAD &&
		    address - module->dlpi_addr - at->p_vaddr < at->p_memsz)
			return at;
	return NULL;
}

static const Elf64_Phdr *segment_of_type(const struct dl_phdr_info *module, uint32_t type)
{
	EACH_SEGMENT(at, module)
		if (at->p_type == type)
			return at;
	return NULL;
}

static bool is_protected_after_relocation(const struct dl_phdr_info *module, uintptr_t address)
{
	const Elf64_Phdr *relro = segment_of_type(module, PT_GNU_RELRO);
	uintptr_t page = page_start(address - module->dlpi_addr);
	return relro && page >= page_start(relro->p_vaddr) &&
	       page < page_start(relro->p_vaddr + relro->p_memsz);
}

static uint64_t dynamic_value(const struct dl_phdr_info *module, int64_t tag)
{
	const Elf64_Phdr *segment = segment_of_type(module, PT_DYNAMIC);
	const Elf64_Dyn *entry =
		segment ? (const void *)(module->dlpi_addr + segment->p_vaddr) : NULL;
	for (; entry && entry->d_tag != DT_NULL; entry++)
		if (entry->d_tag == tag)
			return entry->d_un.d_val;
	return 0;
}

// The loader has relocated the address, unless the dynamic section is read-only.
static const void *dynamic_table(const struct dl_phdr_info *module, int64_t tag)
{
	uint64_t address = dynamic_value(module, tag);
	if (address && address < module->dlpi_addr)
		address += module->dlpi_addr;
	return (const void *)address;
}

// Older linkers put the loader's tables in the code's segment, ahead of the code.
static bool holds_only_tables(const struct dl_phdr_info *module, uintptr_t page)
{
	return page + ARCH_PAGE_SIZE <= (uintptr_t)dynamic_table(module, DT_STRTAB) +
						dynamic_value(module, DT_STRSZ) &&
	       page + ARCH_PAGE_SIZE > (uintptr_t)dynamic_table(module, DT_SYMTAB);
}

bool bindings_write(const struct dl_phdr_info *module, const void *word, uint64_t value)
{
	uintptr_t address = (uintptr_t)word, page = page_start(address);
	const Elf64_Phdr *segment = bindings_segment_at(module, address);
	if (!segment || ((segment->p_flags & PF_X) && !holds_only_tables(module, page)))
		return false;
	bool is_read_only =
		!(segment->p_flags & PF_W) || is_protected_after_relocation(module, address);
	if (is_read_only && SYS(mprotect, page, ARCH_PAGE_SIZE, PROT_READ | PROT_WRITE) < 0)
		return false;
	atomic_store_explicit((_Atomic uint64_t *)address, value, memory_order_release);
	bool was_code = segment->p_flags & PF_X;
	if (is_read_only &&
	    (!was_code || SYS(mprotect, page, ARCH_PAGE_SIZE, PROT_READ | PROT_EXEC) < 0))
		SYS(mprotect, page, ARCH_PAGE_SIZE, PROT_READ);
	return true;
}

typedef void export_visitor(const struct dl_phdr_info *module, const Elf64_Sym *symbol,
			    void *context);

// Returns false if the module has no table of them that we can read.
static bool visit_exports(const struct dl_phdr_info *module, export_visitor *visit, void *context)
{
	const Elf64_Sym *symbols = dynamic_table(module, DT_SYMTAB);
	const struct {
		uint32_t bucket_count, first_symbol, filter_size, shift;
		uint64_t filter[];
	} *hash = dynamic_table(module, DT_GNU_HASH);
	if (!symbols || !hash)
		return false;
	const uint32_t *buckets = (const uint32_t *)(hash->filter + hash->filter_size);
	const uint32_t *chains = buckets + hash->bucket_count;
	for (const uint32_t *bucket = buckets; bucket < chains; bucket++) {
		bool is_over = !*bucket;
		for (uint32_t i = *bucket; !is_over; i++) {
			visit(module, &symbols[i], context);
			is_over = chains[i - hash->first_symbol] & 1;
		}
	}
	return true;
}

struct search {
	const char *library, *name, *strings;
	void *function;
	struct code_range *code;
};

static void compare_export(const struct dl_phdr_info *module, const Elf64_Sym *symbol,
			   void *context)
{
	struct search *search = context;
	uintptr_t address = module->dlpi_addr + symbol->st_value;
	if (strcmp(search->strings + symbol->st_name, search->name) != 0)
		return;
	search->function = (void *)address;
	*search->code = pages_of_segment(bindings_segment_at(module, address), module->dlpi_addr);
}

static int search_library(struct dl_phdr_info *module, size_t size, void *context)
{
	struct search *search = context;
	search->strings = dynamic_table(module, DT_STRTAB);
	return search->strings &&
	       strcmp(search->strings + dynamic_value(module, DT_SONAME), search->library) == 0 &&
	       visit_exports(module, compare_export, search);
}

void *bindings_find(const char *library, const char *name, struct code_range *code)
{
	struct search search = { library, name, .code = code };
	dl_iterate_phdr(search_library, &search);
	return search.function;
}

static int copy_first(struct dl_phdr_info *module, size_t size, void *first)
{
	*(struct dl_phdr_info *)first = *module;
	return 1;
}

struct dl_phdr_info bindings_executable(void)
{
	struct dl_phdr_info executable = { 0 };
	dl_iterate_phdr(copy_first, &executable);
	return executable;
}

const struct r_debug *bindings_find_loader_state(void)
{
	struct dl_phdr_info executable = bindings_executable();
	uint64_t address = dynamic_value(&executable, DT_DEBUG);
	return address ? (const struct r_debug *)address : &_r_debug;
}

// The word holds an address, less `base`.
static void redirect_word(struct redirections *all, const struct dl_phdr_info *module,
			  const uint64_t *word, uintptr_t base)
{
	for (const struct redirection *at = all->list; at < all->list + all->count; at++)
		if (base + *word == at->from)
			all->has_failed |= !bindings_write(module, word, at->to - base);
}

static void redirect_export(const struct dl_phdr_info *module, const Elf64_Sym *symbol, void *all)
{
	redirect_word(all, module, &symbol->st_value, module->dlpi_addr);
}

// Whatever the loader looks up from now on, lazily or for a plug-in or for dlsym, it finds by
// these symbols. So versions, aliases and other interposers all work as they did.
static int redirect_exports(struct dl_phdr_info *module, size_t size, void *context)
{
	struct redirections *all = context;
	for (const struct redirection *at = all->list; at < all->list + all->count; at++) {
		if (bindings_segment_at(module, at->from)) {
			all->has_failed |= !visit_exports(module, redirect_export, all);
			break;
		}
	}
	return 0;
}

static void redirect_table(struct redirections *all, const struct dl_phdr_info *module,
			   int64_t table_tag, int64_t size_tag)
{
	const Elf64_Rela *table = dynamic_table(module, table_tag);
	for (size_t i = 0, count = dynamic_value(module, size_tag) / sizeof(*table);
	     table && i < count; i++) {
		uintptr_t address = module->dlpi_addr + table[i].r_offset;
		if (ELF64_R_SYM(table[i].r_info) && address % sizeof(uint64_t) == 0 &&
		    bindings_segment_at(module, address + sizeof(uint64_t) - 1))
			redirect_word(all, module, (const uint64_t *)address, 0);
	}
}

static int redirect_imports(struct dl_phdr_info *module, size_t size, void *context)
{
	if (module->dlpi_adds != ((struct redirections *)context)->loads)
		return 1; // Another thread may still be relocating the newest.
	redirect_table(context, module, DT_RELA, DT_RELASZ);
	redirect_table(context, module, DT_JMPREL, DT_PLTRELSZ);
	return 0;
}

bool bindings_redirect(const struct redirection *list, size_t count)
{
	struct redirections all = { list, count };
	dl_iterate_phdr(redirect_exports, &all);
	do {
		all.loads = bindings_executable().dlpi_adds;
		moved.dladdr(&agent, &(Dl_info){ 0 }); // It waits for any dlopen that is under way.
	} while (dl_iterate_phdr(redirect_imports, &all));
	return !all.has_failed;
}
