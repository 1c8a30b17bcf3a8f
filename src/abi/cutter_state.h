// The state of abi/cutter.h, for those who hold it and are not its hosts.
#pragma once
#include "abi/rules.h"

// Shared by the threads of a process.
struct cutter_process {
	bool has_started[MAX_LOOPS];
	struct loop_rule rules[MAX_LOOPS];
};

// What follows from an idle wait.
struct idle_rule {
	uint8_t loop;
	bool starts_unit;
};

// What a call waits for, as far as its first argument says.
struct wait_source {
	uint32_t argument;
	uint8_t call;
};

// One thread. An sp is a call's position on the stack: lower for a deeper call, and never 0.
struct cutter {
	uintptr_t marker_sp;	     // Of the marker that the thread may still be in, or 0.
	uint8_t loop;		     // Of the latest unit.
	uint8_t pipe_count;	     // How many of the thread's latest pipes that unit opened.
	struct idle_rule unforeseen; // For an idle wait that the profile does not know.
	struct wait_source source;   // Of the latest idle wait.
	// Where the idle wait, and each marker, last lay. Deeper means a nested loop.
	uintptr_t idle_sp, usual_sps[MAX_LOOP_MARKERS];
};
