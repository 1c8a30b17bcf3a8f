// The events that an audit tries, and what each of them ought to count.
#pragma once
#include "arch/kernels.h"
#include "pmu/count.h"
#include "pmu/spelling.h"

// An enum kernel_count, or one of these.
enum audited_quantity {
	QUANTITY_PAGE_FAULTS = KERNEL_COUNTS,
	QUANTITY_SWITCHES,
	QUANTITY_MIGRATIONS,
	// The true counts of the rest do not follow from a kernel's code.
	QUANTITY_INTERRUPTS,
	QUANTITY_CYCLES,
	QUANTITY_TIME,
	QUANTITY_OTHER,
};

int catalog_quantity(const char *event);
// For an event that was counted elsewhere, and so is known only by its name.
// Appends the events of a list as `perf stat -e` takes it, or for NULL the usual ones.
MUST_CHECK struct error *catalog_choose(const char *list, bool is_simulated, string_vec *events);
