// Counts the hardware's events in a thread that is overrunning. Healthy units pay nothing.
#pragma once
#include "pmu/group.h"
#include "pmu/trust.h"

// What all such counting shares. It is set up at the first overrun, and a zeroed one is ready.
struct counting_setup {
	bool is_ready;
	event_vec events; // None where there is no PMU.
	struct trust *trust;
};

void counting_setup_free(struct counting_setup *setup);

// NULL if the hardware cannot be counted.
struct group *counting_start(struct counting_setup *setup, pid_t tid);
