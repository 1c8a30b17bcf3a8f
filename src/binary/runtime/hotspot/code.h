// The code cache: which blob holds a pc, and which methods are at work there.
#pragma once
#include "binary/runtime/hotspot/method.h"

enum blob_kind {
	BLOB_NONE,
	BLOB_INTERPRETER,
	BLOB_COMPILED,
	BLOB_NATIVE_WRAPPER,
	BLOB_UPCALL, // By which foreign functions call Java.
	// A virtual thread returns here when its outer frames are still in the heap.
	BLOB_CONTINUATION,
	BLOB_STUB,
};

struct blob {
	enum blob_kind kind;
	uint64_t address;
	uint64_t frame_size; // In bytes, with the return address. 0 if it is not fixed.
	const char *name;    // It may be empty.
};

static inline bool blob_is_nmethod(const struct blob *blob)
{
	return blob->kind == BLOB_COMPILED || blob->kind == BLOB_NATIVE_WRAPPER;
}

bool hotspot_read_code_heaps(struct hotspot *vm); // False until they have been made.
bool hotspot_is_generated(const struct hotspot *vm, uint64_t pc);
struct blob hotspot_find_blob(struct hotspot *vm, uint64_t pc);

// A frame that is to be deoptimized returns to a handler, and keeps its real pc at this distance
// above its sp.
bool hotspot_is_deoptimized(struct hotspot *vm, const struct blob *nmethod, uint64_t pc,
			    uint64_t *distance);
// Whether the compiler described this very pc, as it does wherever a thread can be stopped.
bool hotspot_is_described(struct hotspot *vm, const struct blob *nmethod, uint64_t pc);

// These push all their frames or, if the result is false, none. The first pushes the methods of
// the instruction that holds `address`, the innermost first; with 0, only the one compiled.
bool hotspot_push_compiled(struct hotspot *vm, const struct blob *nmethod, uint64_t address,
			   struct stack *out);
bool hotspot_push_interpreted(struct hotspot *vm, const struct java_method *method, uint32_t bci,
			      struct stack *out);
