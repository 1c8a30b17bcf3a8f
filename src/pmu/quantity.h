// Quantities that have no generic event, and that each CPU counts in its own way, if at all. Each
// name is a spelling too, as on the simulated PMU: loads, stores, conditional-branches,
// indirect-calls, returns, return-misses, interrupts, and port-0, port-1, port-5 and port-6.
#pragma once
#include "pmu/pmu.h"

struct quantity {
	bool exists;
	uint64_t config; // Of a raw event.
	// What it really counts, if that is not quite what was asked; or NULL.
	const char *stand_in;
};

bool quantity_is_known(const char *name);
// For one kind of core.
struct quantity quantity_on(const struct core_pmu *core, const char *name);
// For this machine. It exists only if every kind of core has it.
struct quantity quantity_here(const char *name);
void quantity_list(string_vec *names);
