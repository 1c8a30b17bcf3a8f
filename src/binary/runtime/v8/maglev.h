// In V8 13.6, Maglev's code has no table of positions. But at most calls it has a translation: the
// steps that would rebuild the interpreter's frames, one for each function that was inlined.
#pragma once
#include "binary/runtime/v8/code.h"

// As v8_optimized_sites. It gives 0 for any other code, and for an instruction with no translation.
size_t v8_maglev_sites(const struct v8_heap *heap, const struct v8_code *code,
		       struct v8_site out[V8_MOST_INLINED]);
