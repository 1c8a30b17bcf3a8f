// Where one build of V8 keeps things. Most comes from the v8dbg_ constants, which it exports for
// debuggers. It is all read from the file, since a process may map the builtins' code twice.
#pragma once
#include "binary/elf/image.h"

enum { V8_COLLECTOR_ENTRIES = 2, V8_OPERAND_SCALES = 3 };

// From V8's own symbols. A stripped build that does not export them leaves zeros.
struct v8_internals {
	uint64_t collector[V8_COLLECTOR_ENTRIES]; // Link-time starts of functions.
	const uint8_t *bytecode_sizes; // A row for each operand scale. It is the image's.
	size_t bytecode_count;
};

struct v8_layout {
	int32_t word_size;
	struct {
		int32_t map, oddball, first_nonstring, function, shared, scope;
		int32_t script, bytecode, interpreter_data, code, instructions;
		int32_t global, property_cell, property_array;
	} type;
	// Offsets from the frame pointer, and then the markers of frames that are not JavaScript's.
	struct {
		int32_t marker, function, bytecode, bytecode_offset;
		int32_t builtin_exit, regexp, wasm;
	} frame;
	// The rest are offsets within objects, unless they say otherwise.
	struct {
		int32_t size, type, prototype;
	} map;
	struct {
		int32_t length, items;
	} array;
	struct {
		int32_t length, chars, first, second, parent, offset, actual, resource;
	} string;
	struct {
		int32_t shared, context, prototype;
	} function;
	struct {
		int32_t name, script;
	} shared;
	struct {
		int32_t local_count, locals; // Indexes.
	} scope;
	struct {
		int32_t source, name;
	} script;
	struct {
		int32_t positions, start;
	} bytecode;
	struct {
		int32_t header_size; // Of the object that holds the instructions.
		int32_t data, positions, size;
	} code;
	struct {
		int32_t literals, id, shared, inlinings; // Indexes.
	} deopt;
	int32_t position_flag_bits; // Those below a code offset, in a table of positions.
	bool maglev_lacks_positions;
	struct v8_internals internals;
};

bool v8_publishes_layout(const struct image *image);
MUST_CHECK struct error *v8_layout_read(const struct image *image, struct v8_layout *out);
