// The functions of the running kernel, from /proc/kallsyms. A zeroed one reads them when first
// asked. Addresses that it gives are offsets from the kernel's start, so that a store does not give
// away where the kernel lies.
#pragma once
#include "abi/identity.h"
#include "base/vec.h"

struct kernel_symbol {
	uint64_t start;
	size_t name; // Its place in `names`.
};

struct kallsyms {
	bool is_loaded;
	uint64_t base;
	VEC(struct kernel_symbol) symbols;
	VEC(char) names;
};

void kallsyms_free(struct kallsyms *kernel);
struct module_id kallsyms_build_id(void);			     // Empty if it is not known.
uint64_t kallsyms_lookup(struct kallsyms *kernel, const char *name); // Its address, or 0.
// False if no function covers the address, or if this user may not see where they lie.
bool kallsyms_find(struct kallsyms *kernel, uint64_t address, uint64_t *function, uint64_t *offset);
char *kallsyms_name(const struct kallsyms *kernel, uint64_t function); // The caller's, or NULL.
