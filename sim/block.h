// SPDX-License-Identifier: GPL-2.0-or-later
// A straight run of instructions, described once when it is translated and counted each time
// it runs.
#pragma once
#include "tool.h"

enum {
	MAX_ACCESSES = 64,
	MAX_STEPS = 100,	     // The most that Valgrind translates at once.
	FIXED_EVENTS = SIM_SYSCALLS, // The events before this one follow from a block's text.
};

enum branch_kind {
	BRANCH_NONE,
	BRANCH_JUMP,
	BRANCH_CONDITIONAL,
	BRANCH_INDIRECT_JUMP,
	BRANCH_CALL,
	BRANCH_INDIRECT_CALL,
	BRANCH_RETURN,
};

// An instruction, or one turn of a repeated one, which retires only on its last.
struct step {
	Addr address;
	event_set events; // Other than loads and stores.
	uint16_t loads, stores;
};

// One machine instruction can add or subtract all of these.
typedef int16_t fixed_counts
	__attribute__((vector_size(FIXED_EVENTS * sizeof(int16_t)), aligned(8)));

struct block {
	fixed_counts counts;
	uint64_t stores; // A bit for each access that is one.
	uint32_t step_count, access_count;
	Addr last_address, end;
	// With these for ip, and added to sp, the block's function unwinds once the block has run.
	Addr unwind_ip;
	Word unwind_sp_offset;
	struct step steps[];
};
