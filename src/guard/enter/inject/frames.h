// The unwind tables of a file that has gained trampolines. Debuggers read only one .eh_frame, and
// it has no room to grow, so both tables are written anew at another address.
#pragma once
#include "arch/trampoline.h"
#include "binary/elf/image.h"

enum { FRAMES_ALIGNMENT = 8 }; // Of both tables.

struct frames {
	byte_vec table; // .eh_frame
	byte_vec index; // .eh_frame_hdr; empty if the file had none.
	uint64_t index_address;
};

// The table is for `address`, and the index follows it. Free *out even after an error.
MUST_CHECK struct error *frames_build(const struct image *image,
				      const struct arch_trampolines *code, uint64_t address,
				      struct frames *out);
void frames_free(struct frames *frames);
