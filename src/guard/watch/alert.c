#include "guard/watch/alert.h"

#define ALERT_NS (60 * NS_PER_S)
#define MEMORY_NS (24 * 3600 * NS_PER_S)
enum { SHORT_THRESHOLDS = 4 }; // A longer stall is seen at any pace.

static bool is_recent(int64_t then_ns, int64_t now_ns)
{
	return then_ns && now_ns - then_ns < MEMORY_NS;
}

void alert_note(struct alert *alert, uint32_t class, const struct incident *incident,
		int64_t now_ns)
{
	// A busy machine makes many short overruns, in which a stack would show nothing.
	if (2 * incident->split_ns[CAUSE_PREEMPTED] > incident->elapsed_ns)
		return;
	alert->wary_until_ns = now_ns + ALERT_NS;
	if (incident->elapsed_ns > SHORT_THRESHOLDS * incident->threshold_ns)
		return;
	alert->until_ns = now_ns + ALERT_NS;
	bool has_recurred = incident->no_stack && is_recent(alert->missed_ns[class], now_ns);
	alert->recurred_ns[class] = has_recurred ? now_ns : 0;
	alert->missed_ns[class] = incident->no_stack ? now_ns : 0;
	alert->latest_recurred_ns = 0;
	for (size_t i = 0; i < MAX_CLASSES; i++)
		alert->latest_recurred_ns = MAX(alert->latest_recurred_ns, alert->recurred_ns[i]);
}

bool alert_is_on(const struct alert *alert, int64_t now_ns)
{
	return now_ns < alert->until_ns || is_recent(alert->latest_recurred_ns, now_ns);
}

bool alert_is_wary(const struct alert *alert, int64_t now_ns)
{
	return now_ns < alert->wary_until_ns;
}
