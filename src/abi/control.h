// What the supervisor uses of an agent from outside: functions that it has a thread call, and the
// table from which it writes and removes the jumps itself. Pointers here are the agent's.
#pragma once
#include "abi/board.h"

#define CONTROL_SECTION ".perfguard.control"

struct stubs {
	uint8_t *code;
	size_t size;
};

// A loaded module, as the agent knows it.
struct module {
	const Elf64_Phdr *segments; // NULL for an unused entry.
	size_t segment_count;
	uintptr_t bias;
	struct module_id id;
	bool is_loaded, is_new;
	uint32_t trace_number;	 // Its number in traces plus one, or 0.
	uint32_t pages_dropped;	 // How far drop_pages has come through the plan.
	const struct plan *plan; // The one in force, or NULL.
	struct stubs stubs;	 // Its code.
};

struct module_table {
	_Atomic bool is_locked;
	bool loader_is_busy;
	bool has_traced;  // It holds memory from tracing, which `retire` would give up.
	bool has_garbage; // For free_retired.
	uint32_t count, retired_count;
	struct plan_links links;
	struct module entries[MAX_MODULES];
	// No jump leads to these any more, but a thread may still be in one.
	struct stubs retired[2 * MAX_MODULES];
};

// A mapping that is_file_code (see abi/maps.h), or a part of one.
struct code_range {
	uintptr_t start, end;
};

// An idle wait that a thread was in before its wrapper came.
struct adopted_wait {
	const uint64_t *sp; // The stack position of the call of libc's function.
	int32_t fd;	    // What it reads, or -1.
	uint32_t loop;
};

struct agent_control {
	uint32_t version;
	// Lists the modules afresh. No site may be patched; other threads may run.
	void (*list_modules)(void);
	// Gives up the stubs that no jump leads to, and what tracing has left. All other threads
	// must be stopped, outside the agent and its stubs, and all be listed. If it is OFF, it has
	// no jumps.
	void (*retire)(char *const *thread_pointers, size_t count);
	// Frees some of what was given up. Other threads may run.
	void (*free_retired)(void);
	// For an agent that is OFF. Does what `retire` does, and takes the descriptors, unless they
	// are -1, in place of any earlier supervisor's. Then it makes room for the stubs, and is
	// HELD. If it never had a board, other threads may run and need not be listed.
	void (*join)(char *const *thread_pointers, size_t count, long board_fd, long slots_fd);
	// Turns OFF, wipes what clients sent, and gives some patched pages back to their files.
	// Other threads may run.
	void (*drop_pages)(const struct code_range *ranges, size_t count);
	void (*wait_return)(void); // For arch_hook_wait.
	struct module_table *modules;
	const struct board **board;
	_Atomic uint32_t *phase;
	const bool *is_injected; // If so, it cannot take other rules.
	// These are to be set once the stubs and the jumps are in.
	void *originals;
	bool *loop_started;
};
