// What the simulated PMU counts, and the ways in which it can be told to count wrongly.
// The Valgrind tool in sim/ includes this too, so it may use nothing of libc.
#pragma once
#include <stdint.h>

enum simulated_event {
	// Exact.
	SIM_INSTRUCTIONS,
	SIM_LOADS,
	SIM_STORES,
	SIM_BRANCHES, // Of every kind, calls and returns among them.
	SIM_CONDITIONAL_BRANCHES,
	SIM_CALLS, // Indirect ones too.
	SIM_INDIRECT_CALLS,
	SIM_RETURNS,
	SIM_SYSCALLS,
	// Modelled.
	SIM_BRANCH_MISSES, // Of every kind.
	SIM_RETURN_MISSES,
	SIM_L1_LOAD_MISSES,
	SIM_L1_STORE_MISSES,
	SIM_L2_MISSES, // By loads and by stores.
	SIM_LLC_LOADS,
	SIM_LLC_LOAD_MISSES,
	SIM_LLC_MISSES, // By loads and by stores.
	SIM_TLB_LOAD_MISSES,
	SIM_TLB_STORE_MISSES,
	SIM_PAGE_FAULTS,
	SIM_INTERRUPTS,
	SIM_EVENT_COUNT,
};

// Zeroed, it is an event that counts truly.
struct miscount {
	uint32_t per_page_fault, per_interrupt; // Extra counts.
	uint32_t noise; // From 0 to this many more, as a thread starts and at each interrupt.
	uint32_t is_dead;
};

struct planted_faults {
	// A sample comes this many instructions after the overflow: any number in the range.
	uint32_t skid_min, skid_max;
	struct miscount events[SIM_EVENT_COUNT];
};
