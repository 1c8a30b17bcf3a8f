// The functions of a module, from .eh_frame, which stripping leaves in place.
#pragma once
#include "base/vec.h"
#include "binary/elf/image.h"

struct function {
	uint64_t start;
	uint32_t size;
	bool is_entry; // False for code that no call enters, such as a function's cold part.
	uint64_t lsda; // The address of its table of exception handlers, or 0.
};

typedef VEC(struct function) function_vec; // Sorted, and without overlaps.

// Whatever in the table cannot be understood is left out.
function_vec functions_read(const struct image *image);
// The function that covers the address, or NULL.
const struct function *functions_find(const function_vec *functions, uint64_t address);
// Adds the addresses at which an exception may resume the function.
void functions_add_landing_pads(const struct image *image, const struct function *function,
				u64_vec *pads);

// An address as it is stored in .eh_frame.
struct eh_pointer {
	const uint8_t *at;
	uint8_t size, encoding;
};
typedef VEC(struct eh_pointer) eh_pointer_vec;

// Adds them all. Returns where the table's entries end, or -1 if some entry was not understood.
ssize_t functions_list_pointers(const struct image *image, eh_pointer_vec *pointers);
