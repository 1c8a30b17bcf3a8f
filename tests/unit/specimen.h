// A module from tests/fixtures/patching, whose functions are found by their exported names.
#pragma once
#include "binary/elf/functions.h"
#include "binary/elf/symtab.h"
#include "unit.h"

struct specimen {
	struct image *image;
	function_vec functions;
};

#define AUTO_SPECIMEN CLEANUP(specimen_free)

static inline struct specimen specimen_open(const char *path)
{
	struct specimen specimen = { 0 };
	assert_succeeds(image_open(path, &specimen.image));
	specimen.functions = functions_read(specimen.image);
	return specimen;
}

static inline void specimen_free(struct specimen *specimen)
{
	image_free(specimen->image);
	vec_free(&specimen->functions);
}

static inline const struct function *specimen_function(const struct specimen *specimen,
						       const char *name)
{
	uint64_t start = symtab_export(specimen->image, name);
	const struct function *function = functions_find(&specimen->functions, start);
	require(function && function->start == start);
	return function;
}
