// From a position in a script to its line. V8 works lines out only when it is asked for one, so we
// count them in the source, and keep only the counts.
#pragma once
#include "base/map.h"
#include "binary/runtime/v8/heap.h"

// A zeroed one is ready for use.
struct v8_lines {
	struct map places;    // In `scripts`, by key.
	VEC(u32_vec) scripts; // How many lines end before each chunk of the source.
	size_t chunk_count;
};

enum { V8_LINE_PENDING = -1 };

// It tells a script from any that had the same address before.
uint64_t v8_script_key(const struct v8_heap *heap, uint64_t script);
// 0 if it cannot be known. A long script is counted over several stacks, and gives V8_LINE_PENDING
// until then.
int v8_line_at(struct v8_lines *lines, const struct v8_heap *heap, uint64_t script,
	       uint32_t position);
void v8_lines_free(struct v8_lines *lines); // Leaves it empty.
