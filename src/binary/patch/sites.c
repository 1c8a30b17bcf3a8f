#include "binary/patch/sites.h"

#include <gelf.h>

static struct arch_function code_of(const struct image *image, const function_vec *functions,
				    const struct function *function)
{
	struct arch_function code = { .address = function->start, .size = function->size };
	code.code = image_bytes(image, function->start, &code.room);
	if (function != vec_last(functions))
		code.room = MIN(code.room, function[1].start - function->start);
	return code;
}

enum refusal sites_check_entry(const struct image *image, const function_vec *functions,
			       const struct function *function, struct arch_site *site)
{
	if (!function->is_entry || function->start == image->header->e_entry)
		return REFUSED_FRAGMENT;
	struct arch_function code = code_of(image, functions, function);
	return arch_find_site(&code, site);
}

static void references_free(struct arch_references *references)
{
	vec_free(&references->targets);
	vec_free(&references->constants);
	vec_free(&references->loops);
}

static void sort_references(struct arch_references *references)
{
	u64_vec_make_set(&references->targets);
	u64_vec_make_set(&references->loops);
}

enum refusal sites_check_function(const struct image *image, const function_vec *functions,
				  const struct function *function, struct arch_site *site)
{
	enum refusal refusal = sites_check_entry(image, functions, function, site);
	if (refusal)
		return refusal;
	CLEANUP(references_free) struct arch_references references = { 0 };
	struct arch_function code = code_of(image, functions, function);
	arch_collect_references(&code, false, &references);
	functions_add_landing_pads(image, function, &references.targets);
	sort_references(&references);
	return arch_is_jumped_into(site, &references) ? REFUSED_JUMPED_INTO : SITE_OK;
}

// Any address that code takes in read-only data may be a switch's jump table.
static void add_jump_tables(const struct image *image, const function_vec *functions,
			    u64_vec *targets)
{
	for (size_t i = 0, count = targets->count; i < count; i++) {
		uint64_t table = targets->items[i];
		size_t size;
		const uint8_t *entries =
			table % ARCH_JUMP_TABLE_ENTRY ? NULL : image_bytes(image, table, &size);
		if (!entries)
			continue;
		if (i + 1 < count)
			size = MIN(size, targets->items[i + 1] - table);
		// GNU ld puts the tables after the code, and lld before it. One that assembly keeps
		// within a function follows its cases.
		bool may_precede = !functions_find(functions, table);
		for (size_t at = 0; at + ARCH_JUMP_TABLE_ENTRY <= size;
		     at += ARCH_JUMP_TABLE_ENTRY) {
			uint64_t target = arch_jump_table_target(table, entries + at);
			if ((target >= table && !may_precede) || !image_is_code(image, target))
				break;
			vec_push(targets, target);
		}
	}
}

static void add_if_code(const struct image *image, uint64_t address, u64_vec *targets)
{
	if (image_is_code(image, address))
		vec_push(targets, address);
}

// Code addresses that the loader stores or that other modules can bind to.
static void add_dynamic_targets(const struct image *image, u64_vec *targets)
{
	Elf_Data *relocations = image_section(image, ".rela.dyn", NULL);
	GElf_Rela relocation;
	for (int i = 0; relocations && gelf_getrela(relocations, i, &relocation); i++)
		add_if_code(image, relocation.r_addend, targets);
	GElf_Sym symbol;
	for (int i = 0; image_symbol(image, i, &symbol); i++)
		add_if_code(image, symbol.st_value, targets);
}

// Code that is not position-independent keeps its pointers in place, as do packed relocations.
static void add_stored_pointers(const struct image *image, u64_vec *targets)
{
	static const char *const sections[] = { ".rodata", ".data.rel.ro", ".data" };
	for (size_t i = image->header->e_type == ET_EXEC ? 0 : 1; i < LENGTH(sections); i++) {
		uint64_t address, word;
		Elf_Data *data = image_section(image, sections[i], &address);
		for (size_t at = data ? -address % 8 : 0; data && at + 8 <= data->d_size; at += 8) {
			memcpy(&word, (const char *)data->d_buf + at, sizeof(word));
			add_if_code(image, word, targets);
		}
	}
}

static void collect_between(const struct image *image, uint64_t start, uint64_t end,
			    struct arch_references *references)
{
	struct arch_function gap = { .address = start };
	gap.code = start < end ? image_bytes(image, start, &gap.room) : NULL;
	gap.size = MIN(end - start, gap.room);
	if (gap.code && image_is_code(image, start))
		arch_collect_references(&gap, image->header->e_type == ET_EXEC, references);
}

// Assembly without unwind rules lies around the functions, and may jump into them.
static void collect_from_gaps(const struct image *image, const function_vec *functions,
			      struct arch_references *references)
{
	uint64_t text_start = 0;
	const Elf_Data *text = image_section(image, ".text", &text_start);
	uint64_t covered = text ? text_start : UINT64_MAX;
	VEC_EACH(function, functions) {
		collect_between(image, covered, function->start, references);
		covered = function->start + function->size;
	}
	if (text)
		collect_between(image, covered, text_start + text->d_size, references);
}

static void collect_references(const struct image *image, const function_vec *functions,
			       struct arch_references *references)
{
	bool is_fixed = image->header->e_type == ET_EXEC;
	VEC_EACH(function, functions) {
		struct arch_function code = code_of(image, functions, function);
		arch_collect_references(&code, is_fixed, references);
		functions_add_landing_pads(image, function, &references->targets);
	}
	collect_from_gaps(image, functions, references);
	u64_vec_make_set(&references->targets);
	add_jump_tables(image, functions, &references->targets);
	VEC_EACH(constant, &references->constants)
		add_if_code(image, *constant, &references->targets);
	add_dynamic_targets(image, &references->targets);
	add_stored_pointers(image, &references->targets);
	sort_references(references);
}

uint8_t *sites_check_module(const struct image *image, const function_vec *functions)
{
	uint8_t *refusals = xcalloc(functions->count, 1);
	// The loader would rewrite this code after we had copied it.
	if (image_has_text_relocations(image))
		return memset(refusals, REFUSED_UNMOVABLE, functions->count);
	CLEANUP(references_free) struct arch_references references = { 0 };
	collect_references(image, functions, &references);
	for (size_t i = 0; i < functions->count; i++) {
		struct arch_site site;
		refusals[i] = sites_check_entry(image, functions, &functions->items[i], &site);
		if (!refusals[i] && arch_is_jumped_into(&site, &references))
			refusals[i] = REFUSED_JUMPED_INTO;
	}
	return refusals;
}
