#include "binary/runtime/v8/maglev.h"

enum { CODE_START = 40, CODE_FLAGS = 52, KIND_MASK = 15, MAGLEV_KIND = 11 };
// Indexes in the deoptimization data, which ends with an entry for each way out of the code.
enum { TRANSLATIONS = 0, FIRST_ENTRY = 12, ENTRY_LENGTH = 3, ENTRY_TRANSLATION = 1 };

enum {
	LAST_INTERPRETED_FRAME = 1,
	LAST_JAVASCRIPT_FRAME = 3,
	MATCH_BASIS = 44, // Each opcode above it is the same, with its count built in.
	MOST_OPERANDS = 6,
};

static const uint8_t operand_counts[MATCH_BASIS + 1] = {
	6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1,
	1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 0, 1, 1, 1, 1, 1, 2, 1,
};

static uint32_t read_sized(const struct v8_heap *heap, uint64_t address, size_t size)
{
	uint32_t value = 0;
	peek_bytes(heap->memory, address, &value, MIN(size, sizeof(value)));
	return value;
}

// The table of safepoints follows the instructions. Each has a return address, the number of its
// entry plus 1, and the address that replaces the first once the code has been given up.
static int64_t find_entry(const struct v8_heap *heap, const struct v8_code *code)
{
	struct {
		uint32_t stack_slots, count;
		uint32_t has_entries : 1, registers_size : 3, pc_size : 3, entry_size : 3;
		uint32_t tagged_slots;
	} table;
	uint64_t at = v8_field(heap, code->object, CODE_START) +
		      peek_u32(heap->memory, v8_address(code->object, heap->layout.code.size));
	peek_bytes(heap->memory, at, &table, sizeof(table));
	size_t pc_size = table.pc_size, entry_size = table.entry_size;
	at += sizeof(table);
	for (uint32_t i = 0; table.has_entries && i < table.count && !heap->memory->has_failed;
	     i++) {
		uint32_t return_offset = code->offset + 1;
		if (read_sized(heap, at, pc_size) == return_offset ||
		    read_sized(heap, at + pc_size + entry_size, pc_size) == return_offset + 1)
			return (int64_t)read_sized(heap, at + pc_size, entry_size) - 1;
		at += 2 * pc_size + entry_size + 1 + table.registers_size;
	}
	return V8_UNKNOWN;
}

struct operation {
	uint8_t opcode;
	uint64_t operands[MOST_OPERANDS];
};

static struct operation read_operation(struct v8_numbers *numbers)
{
	struct operation operation = { peek_u8(numbers->memory, numbers->at++) };
	if (operation.opcode > MATCH_BASIS)
		return (struct operation){ MATCH_BASIS, { operation.opcode - MATCH_BASIS - 1 } };
	for (size_t i = 0; i < operand_counts[operation.opcode]; i++)
		operation.operands[i] = v8_next_number(numbers);
	return operation;
}

// To save room, one may say that its next few operations match those of an earlier one, its basis.
struct translation {
	struct v8_numbers own, basis;
	uint64_t matches_left;
};

static struct operation next_operation(struct translation *translation)
{
	struct operation in_basis = read_operation(&translation->basis);
	if (!translation->matches_left) {
		struct operation own = read_operation(&translation->own);
		if (own.opcode != MATCH_BASIS)
			return own;
		translation->matches_left = own.operands[0];
	}
	translation->matches_left--;
	return in_basis;
}

// An operand that could be negative has its sign in the lowest bit.
static struct v8_site site_of(const struct v8_heap *heap, const struct v8_code *code,
			      const struct operation *frame)
{
	uint64_t shared = v8_code_literal(heap, code, frame->operands[1] >> 1);
	int32_t offset = frame->operands[0] & 1 ? 0 : (int32_t)(frame->operands[0] >> 1);
	return (struct v8_site){ shared,
				 v8_bytecode_position(heap, v8_bytecode_of(heap, shared), offset) };
}

static size_t read_translation(const struct v8_heap *heap, const struct v8_code *code,
			       struct v8_numbers start, struct v8_site out[V8_MOST_INLINED])
{
	struct translation translation = { start, start };
	struct operation begin = read_operation(&translation.own);
	translation.basis.at -= begin.operands[0];
	read_operation(&translation.basis);
	size_t count = 0;
	for (uint64_t frames_left = begin.operands[2] >> 1; frames_left;) {
		if (heap->memory->has_failed || count == V8_MOST_INLINED)
			return 0;
		struct operation operation = next_operation(&translation);
		frames_left -= operation.opcode <= LAST_JAVASCRIPT_FRAME;
		if (operation.opcode > LAST_INTERPRETED_FRAME)
			continue;
		// The outermost comes first here.
		memmove(out + 1, out, count++ * sizeof(*out));
		out[0] = site_of(heap, code, &operation);
	}
	return count && out[count - 1].shared == code->shared ? count : 0;
}

size_t v8_maglev_sites(const struct v8_heap *heap, const struct v8_code *code,
		       struct v8_site out[V8_MOST_INLINED])
{
	if (!heap->layout.maglev_lacks_positions ||
	    (peek_u32(heap->memory, v8_address(code->object, CODE_FLAGS)) & KIND_MASK) !=
		    MAGLEV_KIND)
		return 0;
	int64_t entry = find_entry(heap, code);
	if (entry == V8_UNKNOWN)
		return 0;
	struct v8_numbers start =
		v8_numbers_in(heap, v8_array_item(heap, code->deopt_data, TRANSLATIONS));
	uint32_t index = FIRST_ENTRY + entry * ENTRY_LENGTH + ENTRY_TRANSLATION;
	start.at += (uint32_t)v8_integer(v8_array_item(heap, code->deopt_data, index));
	return v8_has_more(&start) ? read_translation(heap, code, start, out) : 0;
}
