// A plan is the patches for one module: its sites, and the stubs that they are to jump to.
#pragma once
#include "abi/calls.h"
#include "abi/identity.h"
#include "arch/cpu.h"

enum phase {
	PHASE_TRACE,
	PHASE_GUARD,
	PHASE_TIME, // Patched as for GUARD, but with no thresholds yet.
	PHASE_OFF,  // Not patched. An agent never leaves this by itself.
	PHASE_HELD, // Only for an agent: idle until the supervisor has written its jumps.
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

struct plan_site {
	uint32_t address; // Link-time.
	uint32_t stub;	  // An offset in the plan's code.
	uint8_t original[ARCH_JUMP_SIZE];
};

// Its page hashes, sites, fixups and code follow it.
struct plan {
	_Alignas(uint64_t) struct module_id id;
	uint32_t phase;	 // TRACE or GUARD.
	uint32_t module; // Its number in traces, or in the rules.
	uint32_t page_count, site_count, fixup_count, code_size;
	uint32_t originals[CALL_COUNT]; // Where in the code each wrapped call goes on, or 0.
};

// For each page that holds a site, in order: plan_hash_page of what the file has there.
static inline const uint64_t *plan_page_hashes(const struct plan *plan)
{
	return (const uint64_t *)(plan + 1);
}

static inline const struct plan_site *plan_sites(const struct plan *plan)
{
	return (const struct plan_site *)(plan_page_hashes(plan) + plan->page_count);
}

static inline const struct arch_fixup *plan_fixups(const struct plan *plan)
{
	return (const struct arch_fixup *)(plan_sites(plan) + plan->site_count);
}

static inline const uint8_t *plan_code(const struct plan *plan)
{
	return (const uint8_t *)(plan_fixups(plan) + plan->fixup_count);
}

static inline size_t plan_size(const struct plan *plan)
{
	return sizeof(*plan) + plan->page_count * sizeof(uint64_t) +
	       plan->site_count * sizeof(struct plan_site) +
	       plan->fixup_count * sizeof(struct arch_fixup) + plan->code_size;
}

static inline uint32_t plan_site_page(const struct plan_site *site)
{
	return ROUND_DOWN(site->address, ARCH_PAGE_SIZE);
}

static inline uint64_t plan_hash_page(const uint64_t words[ARCH_PAGE_SIZE / sizeof(uint64_t)])
{
	uint64_t hash = 1;
	for (size_t i = 0; i < ARCH_PAGE_SIZE / sizeof(*words); i++)
		hash = hash_mix(hash, words[i]);
	return hash;
}

// The memory that a process needs of its own to carry the plan out.
static inline size_t plan_cost_bytes(const struct plan *plan)
{
	return (size_t)plan->page_count * ARCH_PAGE_SIZE + plan->code_size;
}

static inline bool plan_has_wrappers(const struct plan *plan)
{
	for (enum libc_call call = 0; call < CALL_COUNT; call++)
		if (plan->originals[call])
			return true;
	return false;
}

// What stubs must know of the agent in their process.
struct plan_links {
	uint64_t hooks[HOOK_COUNT];
	int32_t slot_offset;
};

// Writes to `code` the stubs as they must be to run at `address`, for a module with this bias.
static inline void plan_link(const struct plan *plan, const struct plan_links *links,
			     uintptr_t bias, uintptr_t address, uint8_t *code)
{
	memcpy(code, plan_code(plan), plan->code_size);
	memcpy(code, links->hooks, sizeof(links->hooks));
	const uint64_t addends[] = {
		[FIXUP_MODULE] = bias - address, [FIXUP_SLOT] = links->slot_offset
	};
	const struct arch_fixup *fixups = plan_fixups(plan);
	for (uint32_t i = 0; i < plan->fixup_count; i++)
		arch_apply_fixup(code, fixups[i], addends[fixups[i].kind]);
}
