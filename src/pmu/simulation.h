// How to run the simulated PMU, and the names of its events.
#pragma once
#include "base/error.h"
#include "pmu/simulated_events.h"

enum { DEFAULT_INTERRUPT_PERIOD = 1000000 };

// Zeroed, it is a PMU that counts truly.
struct simulation {
	bool is_enabled;	   // By --simulate.
	uint64_t interrupt_period; // In a thread's instructions, or 0 for the default.
	// For noise and skid. The runs that one process starts differ from each other, and the same
	// seed gives the same series of runs.
	uint64_t seed;
	struct planted_faults planted;
};

// What belongs in a meter_request: the simulation if it is enabled, or else NULL.
const struct simulation *simulation_if_enabled(const struct simulation *simulation);

// Like rdpmc, for a thread that itself runs on the simulated PMU: what its counters now read.
// False anywhere else. Only the events that were requested mean anything.
bool simulation_read_own(uint64_t counts[SIM_EVENT_COUNT]);

// Enough for a diagnosis.
#define SIMULATED_DEFAULT_EVENTS                                                          \
	"instructions,branches,branch-misses,L1-dcache-loads,L1-dcache-load-misses,"      \
	"L1-dcache-stores,L1-dcache-store-misses,LLC-loads,LLC-load-misses,cache-misses," \
	"dTLB-load-misses,page-faults"

const char *simulated_event_name(enum simulated_event event);
// By any of its names, in any case, with or without modifiers such as ":u".
bool simulated_event_find(const char *name, enum simulated_event *out);
