// SPDX-License-Identifier: GPL-2.0-or-later
// A straight run of instructions, described once when it is translated and counted each time
// it runs.
#pragma once
#include "tool.h"

enum {
	MAX_STEPS = 100,	      // The most that Valgrind translates at once.
	MAX_ACCESSES = 3 * MAX_STEPS, // See struct instruction.
	FIXED_EVENTS = SIM_SYSCALLS,  // The events before this one follow from a block's text.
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

struct block {
	uint64_t counts[FIXED_EVENTS];
	uint16_t step_count, access_count;
	event_set last_events;
	Addr last_address, end;
	// With these for ip, and added to sp, the block's function unwinds once the block has run.
	Addr unwind_ip;
	Word unwind_sp_offset;
	struct step steps[];
};
