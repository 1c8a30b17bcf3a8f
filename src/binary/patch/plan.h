// Builds the plan that tells an agent how to patch one module.
#pragma once
#include "abi/board.h"
#include "arch/site.h"
#include "binary/elf/functions.h"

// What to do at one function's entry. Each number is stored plus one, so that 0 means nothing.
struct patch {
	struct arch_site site;
	uint32_t trace;	 // The function's number in traces.
	uint32_t marker; // The first of the rules' markers that may have called it.
	uint32_t guard;
	uint32_t wrapper; // A libc_call.
};

typedef VEC(struct patch) patch_vec;

// The patch for this site, which is added if there is none yet.
struct patch *patch_for(patch_vec *patches, const struct arch_site *site);

// Does nothing unless this part of the C library holds the call.
void patch_libc_call(const struct image *image, const function_vec *functions, enum libc_call call,
		     patch_vec *patches);
void patch_openssl_calls(const struct image *image, const function_vec *functions,
			 patch_vec *patches);

// The result is the caller's.
struct plan *plan_build(const struct image *image, enum phase phase, uint32_t module,
			patch_vec *patches);
