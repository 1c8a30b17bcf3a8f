#include "guard/inspect/backlog.h"

static int costliest_first(const void *a, const void *b)
{
	const struct queued *first = a, *second = b;
	return COMPARE(second->total_ns, first->total_ns);
}

void backlog_describe(const struct unit *backlog, const struct profile *profile,
		      double ticks_per_ns, struct incident *incident)
{
	const volatile struct slot_stats *stats = backlog->stats;
	uint32_t stamp = (uint32_t)backlog->start_ticks;
	incident->is_backlog = true;
	for (size_t i = 0; i < profile_class_count(profile); i++) {
		if (!stats->class_seen[i])
			continue;
		struct share share = stats->classes[i].latest;
		if (share.backlog != stamp)
			share = stats->classes[i].overran;
		if (share.backlog != stamp || !share.count)
			continue;
		double total_ns =
			MIN((double)share.ticks / ticks_per_ns, (double)incident->elapsed_ns);
		vec_push(&incident->queued, { xstrdup(profile_class_name(profile, i)), share.count,
					      (int64_t)total_ns });
	}
	vec_sort(&incident->queued, costliest_first);
}
