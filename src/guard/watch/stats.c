#include "guard/watch/stats.h"

#include "base/clock.h"

// Returns whether it had been counted.
static bool forget(struct stats *stats, uint64_t serial)
{
	VEC_EACH(known, &stats->ongoing) {
		if (known->serial == serial) {
			bool was_counted = known->is_counted;
			*known = stats->ongoing.items[--stats->ongoing.count];
			return was_counted;
		}
	}
	return false;
}

void stats_note(struct stats *stats, uint64_t serial, uint32_t class,
		const struct incident *incident, bool is_final)
{
	if (incident && incident->is_backlog)
		class = CLASS_BACKLOG;
	bool counts = incident && (is_final || incident_is_hanging(incident));
	pthread_mutex_lock(&stats->lock);
	bool was_counted = forget(stats, serial);
	if (incident && !is_final)
		vec_push(&stats->ongoing,
			 { serial, class, incident->pid, incident->tid, incident->time_ns,
			   incident->threshold_ns, clock_now_ns() - incident->elapsed_ns,
			   incident->cause, counts || was_counted });
	pthread_mutex_unlock(&stats->lock);
	if (counts && !was_counted)
		stats->incidents[class][incident->cause]++;
}

ongoing_vec stats_copy_ongoing(struct stats *stats)
{
	ongoing_vec copy = { 0 };
	pthread_mutex_lock(&stats->lock);
	VEC_EACH(ongoing, &stats->ongoing)
		vec_push(&copy, *ongoing);
	pthread_mutex_unlock(&stats->lock);
	return copy;
}
