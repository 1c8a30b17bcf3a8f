// The board is the shared memory that the supervisor writes and agents read. It holds code that
// they will run, so they get it read-only: a worker must not patch its privileged parent.
#pragma once
#include "abi/plan.h"
#include "abi/request.h"
#include "abi/rules.h"

#include <stdatomic.h>

// Raised whenever anything in abi/ changes shape.
#define ABI_VERSION 7

// "ADDRESS" while learning, and "ADDRESS:ID" when only the executable with that ID is wanted.
// The address is that of an abstract Unix socket, which hands over the board and the slots.
#define AGENT_VARIABLE "PERFGUARD_SUPERVISOR"
// Added to the address, it names a datagram socket that takes plan_requests.
#define REQUESTS_SUFFIX "-plans"

// Answered by a plan on the board, which has no sites if the module cannot be traced.
struct plan_request {
	struct module_id id;
	char path[4096];
};

// Each process that patches itself for tracing has its own copy of all the code, so only as many
// are traced as fit into this. Those that they fork share their copy.
enum { TRACE_BUDGET_BYTES = 80 << 20, FEWEST_TRACED_PROCESSES = 2 };

// Where in the board's memory a plan lies, at the start of a page. An agent maps only its own.
struct plan_entry {
	uint64_t key;
	uint32_t offset, size;
};

struct board {
	uint32_t version;
	uint32_t size;		// With the plans.
	_Atomic uint32_t phase; // The rules and guard plans are complete before it turns to them.
	// Unless this is 0, agents stop tracing once it has passed, for the supervisor has died.
	_Atomic uint64_t trace_lease_ticks;
	int32_t supervisor;
	uint8_t request_level;
	bool stops_by_ptrace;
	bool writes_jumps;	// The supervisor will try to, for an agent that cannot.
	int32_t ptracer;	// The process that Yama must be told to let in, or 0.
	bool uses_kernel_clock; // Ticks are the monotonic clock's nanoseconds, not the CPU's.
	uint32_t vdso_clock;	// Where clock_gettime lies in the vDSO, or 0.
	uint32_t slot_count, class_count, ring_count;
	struct module_id executable;   // The program, once there are guards.
	_Atomic uint32_t trace_window; // A thread pauses its trace with this many records unread.
	struct rules rules;
	_Atomic uint32_t plan_count; // A futex, too.
	struct plan_entry plans[2 * MAX_MODULES];
};

static inline uint64_t board_plan_key(enum phase phase, const struct module_id *id)
{
	return hash_mix(module_id_hash(id), phase == PHASE_TRACE);
}

static inline const struct plan_entry *board_find_plan(const struct board *board, enum phase phase,
						       const struct module_id *id)
{
	uint64_t key = board_plan_key(phase, id);
	for (uint32_t i = 0, count = board->plan_count; i < count; i++)
		if (board->plans[i].key == key)
			return &board->plans[i];
	return NULL;
}
