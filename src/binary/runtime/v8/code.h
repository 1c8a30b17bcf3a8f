// The code that V8 generates, and its tables, which lead back to the source.
#pragma once
#include "base/map.h"
#include "binary/runtime/v8/heap.h"

enum v8_tier {
	V8_NO_CODE,
	V8_OTHER_CODE, // Such as a regular expression's.
	V8_BASELINE,   // From Sparkplug.
	V8_OPTIMIZED,  // From Maglev or TurboFan.
};

struct v8_code {
	enum v8_tier tier;
	uint32_t offset; // Of the instruction that was asked about.
	uint64_t object;
	uint64_t bytecode;	     // Of baseline code.
	uint64_t deopt_data, shared; // Of optimized code.
};

// The code that covers an address. `starts` remembers where the searches ended.
struct v8_code v8_code_at(const struct v8_heap *heap, struct map *starts, uint64_t address);
// The bytecode that a SharedFunctionInfo runs, or 0.
uint64_t v8_bytecode_of(const struct v8_heap *heap, uint64_t shared);
// One of the constants of optimized code, or 0.
uint64_t v8_code_literal(const struct v8_heap *heap, const struct v8_code *code, uint32_t index);

// A place in a function's source.
struct v8_site {
	uint64_t shared;  // The function's SharedFunctionInfo.
	int32_t position; // In its script, or V8_UNKNOWN.
};

enum { V8_UNKNOWN = -1, V8_MOST_INLINED = 32 };

int32_t v8_bytecode_position(const struct v8_heap *heap, uint64_t bytecode, int32_t offset);
int32_t v8_baseline_bytecode_offset(const struct v8_heap *heap, const struct v8_code *code);
// The functions that were inlined at this instruction, the innermost first, and then the one that
// was compiled. Returns how many, or 0 if the tables make no sense.
size_t v8_optimized_sites(const struct v8_heap *heap, const struct v8_code *code,
			  struct v8_site out[V8_MOST_INLINED]);
