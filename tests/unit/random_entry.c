#include "random_entry.h"

#include "abi/board.h"

#define PUT(writer, ...) \
	put(writer, (const uint8_t[]){ __VA_ARGS__ }, sizeof((const uint8_t[]){ __VA_ARGS__ }))

// Two places to go to, one on each side of the function and within a short jump of it.
static const size_t exits[] = { ENTRY_AT - 0x30, ENTRY_AT + 0x60 };
enum { POINTERS_AT = DATA_AT + DATA_SIZE };

struct writer {
	uint8_t *module;
	size_t at;
	uint64_t *seed;
	bool has_flags, has_ended;
};

uint64_t random_next(uint64_t *seed)
{
	return hash_mix(hash_mix(0, ++*seed), 0);
}

static unsigned pick(struct writer *out, unsigned count)
{
	return random_next(out->seed) % count;
}

// Any of the first eight but rsp.
static uint8_t pick_register(struct writer *out)
{
	unsigned number = pick(out, 7);
	return number + (number >= 4);
}

static size_t pick_data(struct writer *out)
{
	return DATA_AT + pick(out, DATA_SIZE - 8);
}

static void put(struct writer *out, const void *bytes, size_t size)
{
	memcpy(out->module + out->at, bytes, size);
	out->at += size;
}

// The end of an instruction: a distance of `size` bytes, and a random immediate.
static void put_distance(struct writer *out, size_t target, size_t size, size_t immediate_size)
{
	uint64_t distance = target - (out->at + size + immediate_size);
	uint64_t immediate = random_next(out->seed);
	put(out, &distance, size);
	put(out, &immediate, immediate_size);
}

static void put_on_registers(struct writer *out, uint8_t opcode)
{
	uint8_t from = pick_register(out), to = pick_register(out);
	PUT(out, opcode, 0xc0 | from << 3 | to);
}

static void put_plain(struct writer *out)
{
	uint8_t pushed = pick_register(out), popped = pick_register(out);
	switch (pick(out, 4)) {
	case 0:
		PUT(out, 0x90); // nop
		break;
	case 1:
		PUT(out, 0x50 | pushed, 0x58 | popped);
		break;
	case 2:
		put_on_registers(out, 0x89); // mov
		break;
	default:
		put_on_registers(out, 0x01); // add
		out->has_flags = true;
	}
}

static void put_operand(struct writer *out)
{
	static const uint8_t load_store_lea_xchg[] = { 0x8b, 0x89, 0x8d, 0x87 };
	uint8_t opcode = load_store_lea_xchg[pick(out, 4)];
	if (pick(out, 2))
		PUT(out, 0x48 | pick(out, 2)); // REX.B does not make it any less relative to rip.
	PUT(out, opcode, pick_register(out) << 3 | 5);
	put_distance(out, pick_data(out), 4, 0);
}

static void put_operand_and_immediate(struct writer *out)
{
	size_t size = 1 << pick(out, 3);
	if (size == 2)
		PUT(out, 0x66);
	PUT(out, size == 1 ? 0x80 : 0x81, pick(out, 2) ? 0x05 : 0x3d); // add or cmp
	put_distance(out, pick_data(out), 4, size);
	out->has_flags = true;
}

static void put_transfer(struct writer *out, enum feature feature)
{
	unsigned exit = pick(out, LENGTH(exits)), condition = pick(out, 16);
	bool by_pointer = feature == FEATURE_JUMP_BY_POINTER || feature == FEATURE_CALL_BY_POINTER;
	bool is_call = feature == FEATURE_CALL || feature == FEATURE_CALL_BY_POINTER;
	bool is_short = feature == FEATURE_SHORT_BRANCH || feature == FEATURE_SHORT_JUMP;
	if (feature == FEATURE_SHORT_BRANCH)
		PUT(out, 0x70 | condition);
	else if (feature == FEATURE_NEAR_BRANCH)
		PUT(out, 0x0f, 0x80 | condition);
	else if (by_pointer)
		PUT(out, 0xff, is_call ? 0x15 : 0x25);
	else
		PUT(out, is_call ? 0xe8 : is_short ? 0xeb : 0xe9);
	put_distance(out, by_pointer ? POINTERS_AT + 8 * exit : exits[exit], is_short ? 1 : 4, 0);
	out->has_ended = feature >= FEATURE_SHORT_JUMP && !is_call;
}

static enum feature put_instruction(struct writer *out)
{
	enum feature feature = pick(out, 3) ? pick(out, FEATURE_ENDBR64) : FEATURE_PLAIN;
	if ((feature == FEATURE_SHORT_BRANCH || feature == FEATURE_NEAR_BRANCH) &&
	    !out->has_flags) {
		put_on_registers(out, 0x39); // cmp
		out->has_flags = true;
	}
	if (feature == FEATURE_PLAIN) {
		put_plain(out);
	} else if (feature == FEATURE_OPERAND) {
		put_operand(out);
	} else if (feature == FEATURE_OPERAND_AND_IMMEDIATE) {
		put_operand_and_immediate(out);
	} else if (feature == FEATURE_EARLY_RETURN) {
		PUT(out, 0xc3);
		out->has_ended = true;
	} else {
		put_transfer(out, feature);
	}
	return feature;
}

// Each shows that it ran, and the return address that it saw.
static void put_exits(struct writer *out)
{
	for (size_t i = 0; i < LENGTH(exits); i++) {
		uint8_t *exit = out->module + exits[i];
		memcpy(out->module + POINTERS_AT + 8 * i, &exit, sizeof(exit));
		out->at = exits[i];
		PUT(out, 0x4d, 0x8d, 0x40, i + 1); // lea r8, [r8 + i + 1]
		PUT(out, 0x4c, 0x8b, 0x0c, 0x24);  // mov r9, [rsp]
		PUT(out, 0xc3);
	}
}

struct random_entry random_entry_write(uint8_t module[MODULE_SIZE], uint64_t *seed)
{
	struct writer out = { .module = module, .seed = seed };
	struct random_entry entry = { 0 };
	memset(module, pick(&out, 2) ? 0xcc : 0x90, DATA_AT);
	for (size_t i = 0; i < DATA_SIZE; i++)
		module[DATA_AT + i] = pick(&out, 256);
	put_exits(&out);

	out.at = ENTRY_AT;
	entry.has[FEATURE_ENDBR64] = !pick(&out, 4);
	if (entry.has[FEATURE_ENDBR64])
		PUT(&out, 0xf3, 0x0f, 0x1e, 0xfa);
	for (size_t site_end = out.at + ARCH_JUMP_SIZE; out.at < site_end && !out.has_ended;)
		entry.has[put_instruction(&out)] = true;
	if (!out.has_ended) {
		if (out.has_flags)
			PUT(&out, 0x9c, 0x41, 0x5a);  // pushf; pop r10
		PUT(&out, 0x4d, 0x8d, 0x5b, 1, 0xc3); // lea r11, [r11 + 1]; ret
	}
	entry.function =
		(struct arch_function){ module + ENTRY_AT, ENTRY_AT, out.at - ENTRY_AT, 0x40 };
	return entry;
}
