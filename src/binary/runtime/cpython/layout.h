// Where one version of CPython keeps what we read.
#pragma once
#include "binary/runtime/reader.h"

// Each field's offset in 3.11 and in 3.12. From then on the runtime publishes them, so for 3.13,
// 3.14 and 3.15 this gives the word of _Py_DebugOffsets that holds the offset.
#define CPYTHON_FIELDS(X)                          \
	X(interpreters, 40, 40, 5, 5, 5)           \
	X(interpreter_next, 0, 0, 8, 8, 8)         \
	X(interpreter_threads, 16, 72, 9, 9, 9)    \
	X(interpreter_gc, 648, 112, 10, 11, 11)    \
	X(gc_collecting, 200, 200, 72, 82, 95)     \
	X(interpreter_gil, 0, 384, 14, 15, 15)     \
	X(thread_next, 8, 8, 21, 24, 24)           \
	X(thread_interpreter, 16, 16, 22, 25, 25)  \
	X(thread_frame, 56, 56, 23, 26, 26)        \
	X(thread_id, 160, 144, 25, 28, 31)         \
	X(frame_previous, 48, 8, 29, 32, 40)       \
	X(frame_code, 32, 0, 30, 33, 41)           \
	X(frame_instruction, 56, 56, 31, 34, 42)   \
	X(frame_owner, 69, 70, 33, 36, 44)         \
	X(frame_locals, 72, 72, 32, 35, 43)        \
	X(code_file, 112, 112, 35, 40, 48)         \
	X(code_name, 128, 128, 37, 42, 50)         \
	X(code_lines, 136, 136, 38, 43, 51)        \
	X(code_first_line, 72, 68, 39, 44, 52)     \
	X(code_local_names, 96, 96, 41, 46, 54)    \
	X(code_instructions, 184, 192, 43, 48, 56) \
	X(ascii_size, 48, 40, 70, 80, 92)

// These are the same in every version that we read.
enum {
	OBJECT_TYPE = 8,
	OBJECT_SIZE = 16, // Of one that has items.
	TYPE_NAME = 24,
	GIL_HOLDER = 8,
	GIL_LOCKED = 16,
	GIL_SIZE = 208,
};

struct cpython {
	unsigned minor;
#define X(field, ...) uint64_t field;
	CPYTHON_FIELDS(X)
#undef X
	// Addresses.
	uint64_t runtime, evaluator;
	uint64_t type_type, code_type, string_type, function_type, method_type, descriptor_type;
	uint64_t anchor_depth; // How far below the evaluator's caller an anchor lies, once known.
};

MUST_CHECK struct error *cpython_open(struct runtime *runtime);
