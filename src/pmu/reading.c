#include "pmu/reading.h"

#include <math.h>

void reading_add(struct reading *sum, const struct reading *more)
{
	sum->value += more->value;
	sum->enabled_ns += more->enabled_ns;
	sum->running_ns += more->running_ns;
}

void reading_set_time_on_cpus(struct reading *reading, uint64_t resident_ns)
{
	// Another event measured that time, and was not started or read at quite the same moment.
	bool is_whole = (double)reading->running_ns >= 0.99 * (double)resident_ns;
	reading->enabled_ns = is_whole ? reading->running_ns : resident_ns;
}

void reading_estimate(const struct reading *parts, size_t part_count, struct count *count)
{
	struct reading total = { 0 };
	for (size_t i = 0; i < part_count; i++)
		reading_add(&total, &parts[i]);
	count->value = (double)total.value;
	count->state = COUNT_WHOLE;
	count->running_share = 1;
	count->enabled_ns = total.enabled_ns;
	if (total.running_ns >= total.enabled_ns)
		return;
	count->running_share = (double)total.running_ns / (double)total.enabled_ns;
	if (!total.running_ns) {
		// Reporting zero would make slow code look cheap.
		count->value = NAN;
		count->state = COUNT_NEVER_RAN;
		return;
	}
	// Each part makes up its missed time at its own rate, or failing that, at the others'.
	count->state = COUNT_SCALED;
	for (const struct reading *part = parts; part < parts + part_count; part++) {
		const struct reading *rate = part->running_ns ? part : &total;
		count->value += ((double)part->enabled_ns - (double)part->running_ns) *
				(double)rate->value / (double)rate->running_ns;
	}
	count->value = round(count->value);
}
