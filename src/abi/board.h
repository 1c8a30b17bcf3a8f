// The board is the shared memory that the supervisor writes and agents read. It holds code that
// they will run, so they get it read-only: a worker must not be able to patch its privileged
// parent.
#pragma once
#include "abi/identity.h"
#include "abi/rules.h"

#include <stdatomic.h>

// Raised whenever anything in abi/ changes shape.
#define ABI_VERSION 3

// "ADDRESS" while learning, and "ADDRESS:ID" when only the executable with that ID is wanted.
// The address is that of an abstract Unix socket, which answers a board_request with one byte.
#define AGENT_VARIABLE "PERFGUARD_SUPERVISOR"

enum board_question {
	ASK_JOIN, // Answered with the board's and the slots' descriptors, unless we are not wanted.
	ASK_PLAN, // Answered once the module's plan is on the board.
};

struct board_request {
	uint32_t version;
	uint32_t question;
	struct module_id id;
	char path[4096];
};

enum phase {
	PHASE_TRACE,
	PHASE_GUARD,
	PHASE_TIME, // Patched as for GUARD, but with no thresholds yet.
	PHASE_OFF,  // Not patched. An agent never leaves this by itself.
};

static inline bool phase_has_guards(enum phase phase)
{
	return phase == PHASE_GUARD || phase == PHASE_TIME;
}

// A plan's code begins with a table of the agent's functions, which the agent fills in.
enum hook {
	HOOK_TRACE,
	HOOK_MARKER,
	HOOK_FIRST_WRAPPER,
	HOOK_COUNT = HOOK_FIRST_WRAPPER + CALL_COUNT,
};

enum { SITE_SIZE = 5 };

struct plan_site {
	uint32_t address; // Link-time.
	uint32_t stub;	  // An offset in the plan's code.
	uint8_t original[SITE_SIZE];
};

enum fixup_kind {
	FIXUP_MODULE, // Add the distance from the plan's code to the module's load bias.
	FIXUP_SLOT,   // Add the offset of the slot pointer from the thread pointer.
};

// A 32-bit field in the plan's code that only the agent can complete.
struct plan_fixup {
	uint32_t offset;
	uint32_t kind;
};

// The patches for one module, to TRACE or to GUARD. Its sites, fixups and code follow it.
struct plan {
	struct module_id id;
	uint32_t phase;
	uint32_t module; // Its number in traces, or in the rules.
	uint32_t site_count, fixup_count, code_size;
	uint32_t originals[CALL_COUNT]; // Where in the code each wrapped call goes on, or 0.
};

static inline const struct plan_site *plan_sites(const struct plan *plan)
{
	return (const struct plan_site *)(plan + 1);
}

static inline const struct plan_fixup *plan_fixups(const struct plan *plan)
{
	return (const struct plan_fixup *)(plan_sites(plan) + plan->site_count);
}

static inline const uint8_t *plan_code(const struct plan *plan)
{
	return (const uint8_t *)(plan_fixups(plan) + plan->fixup_count);
}

static inline size_t plan_size(const struct plan *plan)
{
	return (size_t)(plan_code(plan) - (const uint8_t *)plan) + plan->code_size;
}

struct board {
	_Atomic uint32_t phase; // The rules and guard plans are complete before it turns to them.
	// Unless this is 0, agents stop tracing once it has passed, for the supervisor has died.
	_Atomic uint64_t trace_lease_ticks;
	int32_t supervisor;
	bool stops_by_ptrace;
	int32_t ptracer; // The process that Yama must be told to let in, or 0.
	uint32_t slot_count, class_count, ring_count;
	_Atomic uint32_t trace_window; // A thread pauses its trace with this many records unread.
	struct rules rules;
	_Atomic uint32_t plan_count;
	uint32_t plan_offsets[2 * MAX_MODULES];
};

static inline const struct plan *board_find_plan(const struct board *board, enum phase phase,
						 const struct module_id *id)
{
	for (uint32_t i = 0, count = board->plan_count; i < count; i++) {
		const struct plan *plan =
			(const void *)((const char *)board + board->plan_offsets[i]);
		if (plan->phase == phase && module_id_equal(&plan->id, id))
			return plan;
	}
	return NULL;
}
