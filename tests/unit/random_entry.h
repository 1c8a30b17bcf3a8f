// Writes a small module around one random function, which is safe to run from any registers.
#pragma once
#include "arch/site.h"

// Where the module's parts lie. Code and data have a page each.
enum {
	ENTRY_AT = 0x400,
	DATA_AT = 0x1000,
	DATA_SIZE = 128,
	MODULE_SIZE = 0x2000,
};

enum feature {
	FEATURE_PLAIN,
	FEATURE_OPERAND,
	FEATURE_OPERAND_AND_IMMEDIATE,
	FEATURE_SHORT_BRANCH,
	FEATURE_NEAR_BRANCH,
	FEATURE_SHORT_JUMP,
	FEATURE_NEAR_JUMP,
	FEATURE_JUMP_BY_POINTER,
	FEATURE_CALL,
	FEATURE_CALL_BY_POINTER,
	FEATURE_EARLY_RETURN,
	FEATURE_ENDBR64,
	FEATURE_COUNT,
};

struct random_entry {
	struct arch_function function;
	bool has[FEATURE_COUNT]; // In the bytes that a jump displaces, or just before them.
};

uint64_t random_next(uint64_t *seed);
struct random_entry random_entry_write(uint8_t module[MODULE_SIZE], uint64_t *seed);
