// From what counters read to what happened, when they took turns or were on several kinds of core.
#pragma once
#include "pmu/count.h"

struct reading {
	uint64_t value;
	uint64_t enabled_ns; // For how long it should have counted...
	uint64_t running_ns; // ...and for how long it did.
};

void reading_add(struct reading *sum, const struct reading *more);
// Replaces enabled_ns by the time spent on the CPUs where the event could count.
void reading_set_time_on_cpus(struct reading *reading, uint64_t resident_ns);
// Sets the count's value, state and share from readings that cover different times, such as those
// spent on each kind of core.
void reading_estimate(const struct reading *parts, size_t part_count, struct count *count);
