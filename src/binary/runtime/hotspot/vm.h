// One running JVM, and the small pieces of its metadata that every part of the reader meets.
#pragma once
#include "binary/runtime/hotspot/layout.h"

enum { WORD = sizeof(uint64_t), MOST_CODE_HEAPS = 3, KNOWN_JAVA_THREADS = 256 };

struct code_heap {
	uint64_t start, size, segment_map;
	unsigned segment_shift;
};

struct object_format {
	bool is_readable; // ZGC's references must pass through its barriers.
	bool has_narrow_oops, has_narrow_klasses, has_compact_headers;
};

struct hotspot {
	struct runtime *runtime;
	struct peeker *memory;
	struct hotspot_layout layout;
	struct code_heap code_heaps[MOST_CODE_HEAPS];
	uint64_t call_stub_return;
	struct object_format objects;
	struct map field_offsets;		   // By class and name.
	uint64_t java_threads[KNOWN_JAVA_THREADS]; // Found lately, by their ids' remainders.
	// The frames of the places in code that have been seen. Each run ends with an empty frame.
	struct map place_starts; // To an index in place_frames, plus 1.
	VEC(struct stack_frame) place_frames;
};

// These results last as peek_text's do.
const char *hotspot_symbol_text(struct hotspot *vm, uint64_t symbol);
const char *hotspot_pool_text(struct hotspot *vm, uint64_t pool, uint64_t index);
const char *hotspot_class_name(struct hotspot *vm, uint64_t klass); // Such as java/lang/Object.

// Reads a number in the UNSIGNED5 coding of HotSpot's compressed streams, and moves past it.
uint32_t hotspot_next_number(struct hotspot *vm, uint64_t *at);
