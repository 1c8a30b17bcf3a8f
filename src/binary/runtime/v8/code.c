#include "binary/runtime/v8/code.h"

enum { CODE_ALIGNMENT = 32, CODE_PAGE_SIZE = 256 << 10, MOST_STARTS = 1 << 14 };
// Each of these is its object's first field.
enum { INSTRUCTIONS_CODE = 8, SHARED_DATA = 8, INTERPRETER_BYTECODE = 8, WRAPPER_SHARED = 8 };
#define NO_START UINT64_MAX

static uint64_t object_before(const struct v8_heap *heap, uint64_t start)
{
	return start - (uint64_t)heap->layout.code.header_size + V8_OBJECT_TAG;
}

static bool is_start(const struct v8_heap *heap, uint64_t start)
{
	return v8_type(heap, object_before(heap, start)) == heap->layout.type.instructions;
}

// A function does not lead to the code that a frame runs, as it may have been compiled again since.
// But instructions follow the header of their object, which never lies in an earlier page unless
// they are huge. WebAssembly, and copies of the builtins, have no headers.
static uint64_t search_start(const struct v8_heap *heap, uint64_t address)
{
	for (uint64_t at = ROUND_DOWN(address, CODE_ALIGNMENT); at % CODE_PAGE_SIZE;
	     at -= CODE_ALIGNMENT)
		if (is_start(heap, at))
			return at;
	return NO_START;
}

static uint64_t unwrap_bytecode(const struct v8_heap *heap, uint64_t data)
{
	if (v8_type(heap, data) == heap->layout.type.interpreter_data)
		data = v8_field(heap, data, INTERPRETER_BYTECODE);
	return v8_type(heap, data) == heap->layout.type.bytecode ? data : 0;
}

uint64_t v8_bytecode_of(const struct v8_heap *heap, uint64_t shared)
{
	uint64_t data = v8_field(heap, shared, SHARED_DATA);
	if (v8_type(heap, data) == heap->layout.type.code)
		data = v8_field(heap, data, heap->layout.code.data);
	return unwrap_bytecode(heap, data);
}

static uint64_t compiled_function(const struct v8_heap *heap, uint64_t deopt_data)
{
	const struct v8_layout *layout = &heap->layout;
	uint64_t shared = v8_array_item(heap, deopt_data, layout->deopt.shared);
	if (v8_is_pointer(shared) && v8_type(heap, shared) != layout->type.shared)
		shared = v8_field(heap, shared, WRAPPER_SHARED);
	return v8_type(heap, shared) == layout->type.shared ? shared : 0;
}

static struct v8_code read_code(const struct v8_heap *heap, uint64_t start, uint64_t address)
{
	const struct v8_layout *layout = &heap->layout;
	struct v8_code code = { .offset = address - start, .object = object_before(heap, start) };
	if (layout->type.instructions != layout->type.code)
		code.object = v8_field(heap, code.object, INSTRUCTIONS_CODE);
	if (!is_start(heap, start) || v8_type(heap, code.object) != layout->type.code ||
	    code.offset >= peek_u32(heap->memory, v8_address(code.object, layout->code.size)))
		return (struct v8_code){ V8_NO_CODE };
	code.deopt_data = v8_field(heap, code.object, layout->code.data);
	code.bytecode = unwrap_bytecode(heap, code.deopt_data);
	code.shared = code.bytecode ? 0 : compiled_function(heap, code.deopt_data);
	code.tier = code.bytecode ? V8_BASELINE : code.shared ? V8_OPTIMIZED : V8_OTHER_CODE;
	return code;
}

struct v8_code v8_code_at(const struct v8_heap *heap, struct map *starts, uint64_t address)
{
	if (starts->count > MOST_STARTS)
		map_free(starts);
	uint64_t *start = map_at(starts, address / CODE_ALIGNMENT);
	struct v8_code code = { V8_NO_CODE };
	if (*start && *start != NO_START)
		code = read_code(heap, *start, address);
	if (code.tier != V8_NO_CODE || *start == NO_START)
		return code;
	*start = search_start(heap, address);
	return *start == NO_START ? code : read_code(heap, *start, address);
}

// Each entry adds to an offset in the code, and to a packed position, whose sign is its lowest bit.
// The first entry serves for a prologue too. Returns 0 if there is none.
static uint64_t find_position(const struct v8_heap *heap, uint64_t table, uint32_t wanted)
{
	struct v8_numbers numbers = v8_numbers_in(heap, table);
	uint64_t offset = 0, packed = 0;
	while (v8_has_more(&numbers)) {
		offset += v8_next_number(&numbers) >> heap->layout.position_flag_bits;
		if (offset > wanted && packed)
			break;
		uint64_t change = v8_next_number(&numbers);
		packed += (change >> 1) ^ -(change & 1);
	}
	return packed;
}

// Both parts of a packed position are kept plus 1, so that 0 means none.
enum { POSITION_SHIFT = 1, POSITION_BITS = 30, INLINING_SHIFT = 31, INLINING_BITS = 16 };

static int32_t unpack(uint64_t packed, unsigned shift, unsigned bits)
{
	return (int32_t)(packed >> shift & ((1U << bits) - 1)) - 1;
}

static int32_t script_position(uint64_t packed)
{
	enum { IN_CXX_FILE = 1 };
	return packed & IN_CXX_FILE ? V8_UNKNOWN : unpack(packed, POSITION_SHIFT, POSITION_BITS);
}

int32_t v8_bytecode_position(const struct v8_heap *heap, uint64_t bytecode, int32_t offset)
{
	uint64_t table = v8_field(heap, bytecode, heap->layout.bytecode.positions);
	// V8 may put off making the table.
	if (offset == V8_UNKNOWN || v8_type(heap, table) == heap->layout.type.oddball)
		return V8_UNKNOWN;
	return script_position(find_position(heap, table, offset));
}

// With its prefix, if it has one. 0 if it is not known.
static uint32_t bytecode_size(const struct v8_heap *heap, uint64_t address)
{
	enum { PREFIXES = 2 }; // Wide and ExtraWide come first.
	const struct v8_internals *internals = &heap->layout.internals;
	size_t opcode = peek_u8(heap->memory, address), scale = 0;
	if (opcode < PREFIXES) {
		scale = opcode + 1;
		opcode = peek_u8(heap->memory, address + 1);
	}
	if (opcode >= internals->bytecode_count)
		return 0;
	return (scale > 0) + internals->bytecode_sizes[scale * internals->bytecode_count + opcode];
}

// The table has the size of the prologue's instructions, and then of each bytecode's.
int32_t v8_baseline_bytecode_offset(const struct v8_heap *heap, const struct v8_code *code)
{
	struct v8_numbers sizes =
		v8_numbers_in(heap, v8_field(heap, code->object, heap->layout.code.positions));
	uint64_t bytecodes = v8_address(code->bytecode, heap->layout.bytecode.start);
	uint64_t end = v8_next_number(&sizes);
	for (uint32_t offset = 0, size; v8_has_more(&sizes); offset += size) {
		end += v8_next_number(&sizes);
		if (end > code->offset)
			return (int32_t)offset;
		if (!(size = bytecode_size(heap, bytecodes + offset)))
			break;
	}
	return V8_UNKNOWN;
}

uint64_t v8_code_literal(const struct v8_heap *heap, const struct v8_code *code, uint32_t index)
{
	enum { WEAK_BIT = 2 };
	uint64_t literals = v8_array_item(heap, code->deopt_data, heap->layout.deopt.literals);
	return v8_array_item(heap, literals, index) & ~(uint64_t)WEAK_BIT;
}

size_t v8_optimized_sites(const struct v8_heap *heap, const struct v8_code *code,
			  struct v8_site out[V8_MOST_INLINED])
{
	const struct v8_layout *layout = &heap->layout;
	uint64_t inlinings = v8_array_item(heap, code->deopt_data, layout->deopt.inlinings);
	uint64_t packed = find_position(heap, v8_field(heap, code->object, layout->code.positions),
					code->offset);
	for (size_t count = 0; count < V8_MOST_INLINED; count++) {
		out[count] = (struct v8_site){ code->shared, script_position(packed) };
		int32_t index = unpack(packed, INLINING_SHIFT, INLINING_BITS);
		if (index == V8_UNKNOWN)
			return count + 1;
		struct {
			uint64_t call_position;
			int32_t literal; // Negative where the function was inlined into itself.
		} inlining;
		uint64_t at = index * sizeof(inlining);
		if (at >= v8_array_length(heap, inlinings))
			break;
		peek_bytes(heap->memory, v8_address(inlinings + at, layout->array.items), &inlining,
			   sizeof(inlining));
		if (inlining.literal >= 0)
			out[count].shared = v8_code_literal(heap, code, inlining.literal);
		packed = inlining.call_position;
	}
	return 0;
}
