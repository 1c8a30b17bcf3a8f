// Builds guards into a copy of one module, and reads the profile back out of such a copy.
#pragma once
#include "abi/injection.h"
#include "binary/patch/plan.h"

struct rewrite {
	const patch_vec *patches;
	const char *profile_text;
	const char *agent_folder; // NULL for a library, which its program's agent finds.
};

struct rewritten {
	byte_vec bytes;
	bool lost_shadow_stack; // The original was marked as fit for one.
};

MUST_CHECK struct error *rewrite_module(const struct image *image, const struct rewrite *wanted,
					struct rewritten *out);
// NULL unless the file is such a copy. It is borrowed from the image.
const struct injection *rewrite_find_injection(const struct image *image);
