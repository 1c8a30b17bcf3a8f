// Whether a function's entry can hold a jump, and what else in the code might lead into it.
#pragma once
#include "arch/machine.h"
#include "base/vec.h"

#define REFUSALS(X)                                                                          \
	X(FRAGMENT, "fragment", "a cold part of a function, a stub table or a signal frame") \
	X(TOO_SHORT, "too-short", "shorter than a jump, with no padding after it")           \
	X(UNDECODABLE, "undecodable", "its first bytes are not valid instructions")          \
	X(UNMOVABLE, "unmovable", "an instruction in its first bytes works only in place")   \
	X(JUMPED_INTO, "jumped-into", "other code can arrive within its first bytes")        \
	X(READS_FLAGS, "reads-flags", "it takes an argument in the flags register")          \
	X(UNALIGNED, "unaligned", "the jump could not be written in one step")

enum refusal {
	SITE_OK,
#define X(id, name, meaning) REFUSED_##id,
	REFUSALS(X)
#undef X
		REFUSAL_COUNT
};

const char *refusal_name(enum refusal refusal);
const char *refusal_meaning(enum refusal refusal);

// Code and its link-time address. The function is the first `size` bytes; `room` counts the bytes
// after it too, as far as the next function.
struct arch_function {
	const uint8_t *code;
	uint64_t address;
	size_t size, room;
};

// The instructions that the jump displaces.
struct arch_site {
	uint64_t address; // After any instruction that marks a branch target, which must stay.
	const uint8_t *code;
	size_t size; // May be less than the jump, which then runs on into padding.
};

// Judges the entry by the function's own first instructions.
enum refusal arch_find_site(const struct arch_function *function, struct arch_site *out);

struct arch_references {
	u64_vec targets;   // Of direct branches, and of addresses taken relative to pc.
	u64_vec constants; // Immediates and displacements: addresses, in code that is not PIC.
	u64_vec loops;	   // The starts of functions that branch back to their own first bytes.
};
void arch_collect_references(const struct arch_function *function, bool with_constants,
			     struct arch_references *references);
// The targets and the loops must have been made into sets.
bool arch_is_jumped_into(const struct arch_site *site, const struct arch_references *references);
// Where an entry leads, in a table that position-independent code has for a switch.
uint64_t arch_jump_table_target(uint64_t table, const uint8_t entry[ARCH_JUMP_TABLE_ENTRY]);
