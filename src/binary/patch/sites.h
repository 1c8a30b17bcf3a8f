// Decides, for each function of a module, whether its entry is safe to patch.
#pragma once
#include "arch/site.h"
#include "binary/elf/functions.h"

// Judges one function by its own first bytes. Cheap, but blind to jumps into them.
enum refusal sites_check_entry(const struct image *image, const function_vec *functions,
			       const struct function *function, struct arch_site *site);
// As sites_check_entry, and also checks the function's own branches and landing pads.
enum refusal sites_check_function(const struct image *image, const function_vec *functions,
				  const struct function *function, struct arch_site *site);
// Reads all of the module's code and data. The result, one refusal to a function, is the caller's.
uint8_t *sites_check_module(const struct image *image, const function_vec *functions);
