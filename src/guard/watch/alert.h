// A stall that barely passes its threshold may be over before the watchdog looks. It may well
// recur, and then should have a stack, so for a while the watchdog looks more often, and earlier.
#pragma once
#include "guard/watch/stats.h"

// A zeroed one is ready.
struct alert {
	int64_t until_ns, wary_until_ns;
	// For each class, when it last went unexplained, and since when it has done so twice; or 0.
	int64_t missed_ns[MAX_CLASSES], recurred_ns[MAX_CLASSES];
	int64_t latest_recurred_ns;
};

void alert_note(struct alert *alert, uint32_t class, const struct incident *incident,
		int64_t now_ns);
bool alert_is_on(const struct alert *alert, int64_t now_ns);
// After a stall of any length. Stalls come in bunches, and the next may be shorter.
bool alert_is_wary(const struct alert *alert, int64_t now_ns);
