// Splits a unit's time among the causes, and names the one at fault. A negative time is unknown.
#pragma once
#include "model/incident.h"

// No hypervisor or run queue holds everything up for this long; a freezer or a suspend does.
#define FROZEN_NS (400 * NS_PER_MS)

struct observations {
	int64_t elapsed_ns, threshold_ns;
	// How long inspection saw the thread in each state. On-cpu includes waiting for one.
	int64_t seen_ns[CAUSE_COUNT];
	// The scheduler's account: since some time before the unit, and since the first look.
	int64_t run_since_before_ns, wait_since_before_ns;
	int64_t run_while_seen_ns, wait_while_seen_ns;
	int64_t turns_since_before, usual_wait_ns; // Its turns on a CPU, and the mean wait for one.
	int64_t system_ns;			   // While seen, like the faults.
	uint64_t minor_faults;
	// How much later than it had asked the watchdog woke during the unit. That is evidence that
	// the whole machine stood still.
	int64_t overslept_ns;
};

// Fills in the time that went to each cause.
enum cause cause_attribute(const struct observations *seen, int64_t split_ns[CAUSE_COUNT]);
