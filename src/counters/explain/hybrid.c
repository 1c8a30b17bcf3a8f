#include "counters/explain/hybrid.h"

#include "base/text.h"
#include "pmu/event_name.h"

#include <math.h>

#define BIG "cpu_core/"
#define SMALL "cpu_atom/"
#define ROUNDING 0.02

static const struct count *other_core_row(const struct count_block *block,
					  const struct count *count)
{
	bool is_big = text_starts_with(count->event, BIG);
	if (!is_big && !text_starts_with(count->event, SMALL))
		return NULL;
	AUTO_FREE char *name = xasprintf("%s%s", is_big ? SMALL : BIG, count->event + strlen(BIG));
	return count_block_find(block, name);
}

bool hybrid_is_part(const struct count_block *block, const struct count *count)
{
	return other_core_row(block, count) != NULL;
}

static double share_of(const struct count *count)
{
	return isnan(count->value) ? 0 : count->running_share;
}

// A task is on one kind of core at a time, yet perf scales each row to the whole run, so the rows
// are two estimates of one total. Whole CPUs run side by side, and their rows add up.
static void combine(struct count *total, const struct count *big, const struct count *small,
		    bool is_system_wide)
{
	double shares = share_of(big) + share_of(small);
	if (isnan(big->value) || isnan(small->value)) {
		const struct count *only = isnan(big->value) && !isnan(small->value) ? small : big;
		total->value = only->value;
		total->state = only->state;
		total->running_share = only->running_share;
		total->deviation = only->deviation;
		return;
	}
	double big_weight = is_system_wide ? 1 : shares > 0 ? share_of(big) / shares : 0.5;
	double small_weight = is_system_wide ? 1 : 1 - big_weight;
	total->value = round(big_weight * big->value + small_weight * small->value);
	total->running_share = is_system_wide ? shares / 2 : fmin(shares, 1);
	total->state = total->running_share < 1 - ROUNDING / 10 ? COUNT_SCALED : COUNT_WHOLE;
}

void hybrid_add_totals(struct count_block *block, bool is_system_wide)
{
	VEC_EACH(count, &block->counts) {
		const struct count *twin = other_core_row(block, count);
		is_system_wide |= twin && share_of(count) + share_of(twin) > 1 + ROUNDING;
	}
	for (size_t i = 0, rows = block->counts.count; i < rows; i++) {
		struct count big = block->counts.items[i];
		const struct count *twin =
			text_starts_with(big.event, BIG) ? other_core_row(block, &big) : NULL;
		if (!twin)
			continue;
		struct count small = *twin;
		struct event_name parts = event_name_of(big.event);
		AUTO_FREE char *name = xasprintf("%s%s%s", parts.name,
						 parts.modifiers[0] ? ":" : "", parts.modifiers);
		combine(count_block_add(block, name, big.source, NAN), &big, &small,
			is_system_wide);
	}
}
