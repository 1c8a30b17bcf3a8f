#include "counters/record/kallsyms.h"

#include "base/file.h"
#include "base/text.h"

#include <fcntl.h>

// The list gives no sizes, and has gaps between the kernel and its modules.
enum { LONGEST_FUNCTION = 1 << 17 };

void kallsyms_free(struct kallsyms *kernel)
{
	vec_free(&kernel->symbols);
	vec_free(&kernel->names);
}

struct module_id kallsyms_build_id(void)
{
	struct module_id id = { 0 };
	uint8_t notes[4096];
	AUTO_FD int fd = open("/sys/kernel/notes", O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, notes, sizeof(notes));
	if (size > 0)
		module_id_from_notes(notes, size, 4, &id);
	return id;
}

// Of the names for one address, the first listed comes last, where a search ends.
static int compare_symbols(const void *left, const void *right)
{
	const struct kernel_symbol *a = left, *b = right;
	return COMPARE(a->start, b->start) ?: COMPARE(b->name, a->name);
}

static void load(struct kallsyms *kernel)
{
	if (kernel->is_loaded)
		return;
	kernel->is_loaded = true;
	AUTO(fclose) FILE *list = fopen("/proc/kallsyms", "re");
	AUTO_FREE char *line = NULL;
	for (size_t size = 0; list && getline(&line, &size, list) > 0;) {
		char *rest; // " T name\t[module]"
		uint64_t start = strtoull(line, &rest, 16);
		if (strlen(rest) < 4 || !strchr("tTwW", rest[1]))
			continue;
		if (!start) // They are hidden from this user.
			break;
		size_t length = strcspn(rest + 3, "\t\n");
		vec_push(&kernel->symbols, { start, kernel->names.count });
		memcpy(vec_extend(&kernel->names, length + 1), rest + 3, length);
	}
	vec_sort(&kernel->symbols, compare_symbols);
	kernel->base = kernel->symbols.count ? kernel->symbols.items[0].start : 0;
}

uint64_t kallsyms_lookup(struct kallsyms *kernel, const char *name)
{
	load(kernel);
	VEC_EACH(symbol, &kernel->symbols)
		if (strcmp(kernel->names.items + symbol->name, name) == 0)
			return symbol->start;
	return 0;
}

static const struct kernel_symbol *symbol_at(const struct kallsyms *kernel, uint64_t address)
{
	const struct kernel_symbol *symbol = vec_find_floor(&kernel->symbols, address);
	return symbol && address - symbol->start < LONGEST_FUNCTION ? symbol : NULL;
}

bool kallsyms_find(struct kallsyms *kernel, uint64_t address, uint64_t *function, uint64_t *offset)
{
	load(kernel);
	const struct kernel_symbol *symbol = symbol_at(kernel, address);
	if (symbol) {
		*function = symbol->start - kernel->base;
		*offset = address - kernel->base;
	}
	return symbol;
}

char *kallsyms_name(const struct kallsyms *kernel, uint64_t function)
{
	const struct kernel_symbol *symbol = symbol_at(kernel, kernel->base + function);
	return symbol ? text_printable(kernel->names.items + symbol->name) : NULL;
}
