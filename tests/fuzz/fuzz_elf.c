// An ELF file, through its unwind tables to the plan that patches every safe site.
#include "binary/patch/plan.h"
#include "binary/patch/sites.h"
#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE void *memory = xcopy(data, size);
	AUTO(image_free) struct image *image = NULL;
	if (error_discard(image_from_memory("input", memory, size, &image)))
		return 0;
	image_interpreter(image);
	image_imports(image, "accept");
	AUTO_VEC function_vec functions = functions_read(image);
	AUTO_FREE uint8_t *refusals = sites_check_module(image, &functions);
	AUTO_VEC patch_vec patches = { 0 };
	uint64_t patched_up_to = 0;
	VEC_EACH(function, &functions) {
		PROMISE(functions_find(&functions, function->start) == function);
		if (refusals[function - functions.items])
			continue;
		struct arch_site site;
		PROMISE(sites_check_function(image, &functions, function, &site) == SITE_OK);
		PROMISE(site.address >= patched_up_to);
		patched_up_to = site.address + ARCH_JUMP_SIZE;
		vec_push(&patches, { .site = site, .trace = 1 });
	}
	free(plan_build(image, PHASE_TRACE, 0, &patches));
	return 0;
}
