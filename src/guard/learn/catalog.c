#include "guard/learn/catalog.h"

#include "arch/code.h"
#include "arch/frame.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "binary/patch/plan.h"
#include "binary/patch/sites.h"

#include <inttypes.h>

void catalog_free(struct catalog *catalog)
{
	VEC_EACH(module, &catalog->modules) {
		symtab_free(module->names);
		image_free(module->image);
		vec_free(&module->functions);
		free(module->refusals);
	}
	vec_free(&catalog->modules);
	map_free(&catalog->tail_calls);
}

static uint32_t number_of(const struct catalog_module *module, const struct function *function)
{
	return function ? module->first_function + (function - module->functions.items)
			: NO_FUNCTION;
}

static void trace_all(const struct catalog_module *module, patch_vec *patches)
{
	VEC_EACH(function, &module->functions) {
		struct arch_site site;
		if (!module->refusals[function - module->functions.items] &&
		    !sites_check_entry(module->image, &module->functions, function, &site))
			vec_push(patches,
				 { .site = site, .trace = number_of(module, function) + 1 });
	}
}

// The loop of a line-by-line program calls one of these, and so its marker needs them. getc
// and its inlined forms are known by __uflow, which runs only when the buffer is empty.
static void trace_stdio(const struct catalog_module *module, patch_vec *patches)
{
	static const char *const readers[] = {
		"fgets",       "fgets_unlocked", "__fgets_chk",	    "__fgets_unlocked_chk",
		"getline",     "getdelim",	 "fread",	    "fread_unlocked",
		"__fread_chk", "__isoc99_scanf", "__isoc99_fscanf", "__uflow",
	};
	for (size_t i = 0; i < LENGTH(readers); i++) {
		const struct function *function = functions_find(
			&module->functions, symtab_export(module->image, readers[i]));
		struct arch_site site;
		if (function &&
		    !sites_check_function(module->image, &module->functions, function, &site))
			patch_for(patches, &site)->trace = number_of(module, function) + 1;
	}
}

struct plan *catalog_add(struct catalog *catalog, struct image *image)
{
	bool is_libc = system_is_libc(image->path), is_openssl = system_is_openssl(image->path);
	// Some libraries can be run too.
	bool is_program = image_interpreter(image) && !strstr(text_base_name(image->path), ".so");
	if (is_program)
		catalog->runs_scripts =
			!catalog->traces_runtimes && system_only_runs_scripts(image);
	struct catalog_module *module =
		vec_push(&catalog->modules, { catalog->function_count, image });
	// A runtime's own functions tell nothing of which request it serves.
	if (is_libc || is_openssl || !catalog->runs_scripts)
		module->functions = functions_read(image);
	module->runs_scripts = is_program && catalog->runs_scripts;
	catalog->function_count += module->functions.count;
	module->is_interpreter = system_is_interpreter(image);
	AUTO_VEC patch_vec patches = { 0 };
	if (is_libc) {
		trace_stdio(module, &patches);
		// The guards may need any of them, and cannot add a jump later.
		for (enum libc_call call = 0; call < CALL_COUNT; call++)
			patch_libc_call(image, &module->functions, call, &patches);
	} else if (!system_has_module(image->path) && !catalog->runs_scripts) {
		module->refusals = sites_check_module(image, &module->functions);
		trace_all(module, &patches);
	} else if (is_openssl) {
		patch_openssl_calls(image, &module->functions, &patches);
	}
	return plan_build(image, PHASE_TRACE, catalog->modules.count - 1, &patches);
}

int catalog_find_module(const struct catalog *catalog, const struct module_id *id)
{
	for (size_t i = 0; i < catalog->modules.count; i++)
		if (module_id_equal(&catalog->modules.items[i].image->id, id))
			return (int)i;
	return -1;
}

static struct catalog_module *module_of(const struct catalog *catalog, uint32_t function)
{
	return &catalog->modules.items[vec_count_up_to(&catalog->modules, function) - 1];
}

static const struct function *function_of(const struct catalog *catalog, uint32_t function)
{
	const struct catalog_module *module = module_of(catalog, function);
	return &module->functions.items[function - module->first_function];
}

struct location catalog_start(const struct catalog *catalog, uint32_t function)
{
	return (struct location){ module_of(catalog, function) - catalog->modules.items,
				  function_of(catalog, function)->start };
}

uint32_t catalog_find(const struct catalog *catalog, struct location at)
{
	if (at.module >= catalog->modules.count)
		return NO_FUNCTION;
	const struct catalog_module *module = &catalog->modules.items[at.module];
	return number_of(module, functions_find(&module->functions, at.address));
}

uint32_t catalog_caller(const struct catalog *catalog, struct location returns_to)
{
	return catalog_find(catalog, (struct location){ returns_to.module,
							arch_call_site(returns_to.address) });
}

bool catalog_is_indirect_call(const struct catalog *catalog, struct location returns_to)
{
	if (returns_to.module >= catalog->modules.count)
		return false;
	size_t available;
	int32_t distance;
	const uint8_t *before = image_bytes(catalog->modules.items[returns_to.module].image,
					    returns_to.address - ARCH_LONGEST_CALL, &available);
	return available >= ARCH_LONGEST_CALL &&
	       arch_call_before(before, &distance) == ARCH_INDIRECT_CALL;
}

static bool may_jump(const struct catalog *catalog, uint32_t from, uint32_t to)
{
	const struct catalog_module *module = module_of(catalog, from);
	const struct function *function = function_of(catalog, from);
	struct arch_function code = { .address = function->start, .size = function->size };
	code.code = image_bytes(module->image, function->start, &code.room);
	AUTO_VEC arch_instruction_vec steps = { 0 };
	if (!arch_decode_function(&code, &steps))
		return true;
	VEC_EACH(step, &steps) {
		if (step->kind != ARCH_JUMP)
			continue;
		// A pointer, or code that is not traced, such as the PLT, may lead anywhere.
		const struct function *target =
			step->target ? functions_find(&module->functions, step->target) : NULL;
		if (!target || !module->refusals ||
		    module->refusals[target - module->functions.items] ||
		    number_of(module, target) == to)
			return true;
	}
	return false;
}

bool catalog_may_tail_call(struct catalog *catalog, uint32_t from, uint32_t to)
{
	enum { NO = 1, YES };
	uint64_t *answer = map_at(&catalog->tail_calls, (uint64_t)from << 32 | to);
	if (!*answer)
		*answer = from != to && may_jump(catalog, from, to) ? YES : NO;
	return *answer == YES;
}

bool catalog_is_system(const struct catalog *catalog, uint32_t function)
{
	return !module_of(catalog, function)->refusals;
}

static const struct symtab *names_of(struct catalog_module *module)
{
	if (!module->names)
		module->names = symtab_load(module->image, NULL);
	return module->names;
}

char *catalog_name(struct catalog *catalog, uint32_t function)
{
	return symtab_name(names_of(module_of(catalog, function)),
			   function_of(catalog, function)->start);
}

char *catalog_place(const struct catalog *catalog, struct location at)
{
	if (at.module == NO_MODULE)
		return xstrdup("?");
	const char *path = catalog->modules.items[at.module].image->path;
	return xasprintf("%s!0x%" PRIx32, text_base_name(path), at.address);
}

char *catalog_label(struct catalog *catalog, uint32_t function)
{
	if (function == NO_FUNCTION)
		return xstrdup("?");
	return catalog_name(catalog, function)
		       ?: catalog_place(catalog, catalog_start(catalog, function));
}

uint32_t catalog_lookup(struct catalog *catalog, uint32_t module_index, const char *name)
{
	struct catalog_module *module = &catalog->modules.items[module_index];
	AUTO_FREE char *prefix = xasprintf("%s!", text_base_name(module->image->path));
	if (text_starts_with(name, prefix))
		name += strlen(prefix);
	if (!module->refusals)
		return NO_FUNCTION;
	uint64_t start = text_starts_with(name, "0x") ? strtoull(name, NULL, 16)
						      : symtab_lookup(names_of(module), name);
	const struct function *function = functions_find(&module->functions, start);
	bool is_traced = function && function->start == start &&
			 !module->refusals[function - module->functions.items];
	return is_traced ? number_of(module, function) : NO_FUNCTION;
}
