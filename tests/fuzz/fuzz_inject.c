// An ELF file, through to its copy with a guard at every safe site.
#include "binary/patch/sites.h"
#include "fuzz.h"
#include "guard/enter/inject/rewrite.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	AUTO_FREE void *memory = xcopy(data, size);
	AUTO(image_free) struct image *image = NULL;
	if (error_discard(image_from_memory("input", memory, size, &image)))
		return 0;
	rewrite_find_injection(image);
	AUTO_VEC function_vec functions = functions_read(image);
	AUTO_VEC patch_vec patches = { 0 };
	VEC_EACH(function, &functions) {
		struct arch_site site;
		if (sites_check_function(image, &functions, function, &site) == SITE_OK)
			vec_push(&patches, { .site = site, .marker = 1, .guard = 1 });
	}
	struct rewritten copy;
	const struct rewrite wanted = { &patches, "{}", image_interpreter(image) ? "/lib" : NULL };
	if (!error_discard(rewrite_module(image, &wanted, &copy)))
		vec_free(&copy.bytes);
	return 0;
}
