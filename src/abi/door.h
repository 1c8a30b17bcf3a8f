// What `attach` uses of an agent from outside: functions that it has a thread call, and the
// table from which it writes and removes the jumps itself. Pointers here are the agent's.
#pragma once
#include "abi/board.h"

#define DOOR_SECTION ".perfguard.door"

// A loaded module, as the agent knows it.
struct module {
	const Elf64_Phdr *segments; // NULL for an unused entry.
	size_t segment_count;
	uintptr_t bias;
	struct module_id id;
	bool is_loaded;
	const struct plan *plan; // The one in force, or NULL.
	uint8_t *stubs;		 // Its code.
	size_t stubs_size;
};

struct retired_stubs {
	uint8_t *code;
	size_t size;
};

struct module_table {
	_Atomic bool is_locked;
	bool loader_is_busy;
	uint32_t count, retired_count;
	struct module entries[MAX_MODULES];
	// No jump leads to these any more, but a thread may still be in one.
	struct retired_stubs retired[2 * MAX_MODULES];
};

// An idle wait that a thread was in before its wrapper came.
struct adopted_wait {
	long number; // Of the system call that resumes it.
	// Code in libc that makes one, so that the thread sleeps outside the agent.
	uint64_t system_call;
	const uint64_t *sp; // Where the return address of libc's function lies.
	uint8_t loop;
	bool is_input;
};

struct door {
	uint32_t version;
	// Lists the modules afresh. No site may be patched; other threads may run.
	void (*survey)(void);
	// Takes the two descriptors in place of any earlier supervisor's, and places the stubs. All
	// other threads must be stopped, outside the agent and its stubs, and all be listed.
	void (*join)(long board_fd, long slots_fd, char *const *thread_pointers, size_t count);
	// Runs as a signal handler would, given the context at the system call's instruction.
	void (*go_on_waiting)(const struct adopted_wait *wait, void *context);
	struct module_table *modules;
	const struct board **board;
	_Atomic uint32_t *phase;
	const bool *is_injected; // If so, it cannot take other rules.
	bool *loop_started; // To be set once the jumps are in; until then no wait would end a unit.
};
