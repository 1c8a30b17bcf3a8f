#include "guard/watch/vitals.h"

#include "base/clock.h"

// Returns whether it had been counted.
static bool forget(struct vitals *vitals, uint64_t serial)
{
	VEC_EACH(known, &vitals->ongoing) {
		if (known->serial == serial) {
			bool was_counted = known->is_counted;
			*known = vitals->ongoing.items[--vitals->ongoing.count];
			return was_counted;
		}
	}
	return false;
}

void vitals_note(struct vitals *vitals, uint64_t serial, uint32_t class,
		 const struct incident *incident, bool is_final)
{
	if (incident && incident->is_backlog)
		class = CLASS_BACKLOG;
	bool counts = incident && (is_final || incident_is_hanging(incident));
	pthread_mutex_lock(&vitals->lock);
	bool was_counted = forget(vitals, serial);
	if (incident && !is_final)
		vec_push(&vitals->ongoing,
			 { serial, class, incident->pid, incident->tid, incident->time_ns,
			   incident->threshold_ns, clock_now_ns() - incident->elapsed_ns,
			   incident->cause, counts || was_counted });
	pthread_mutex_unlock(&vitals->lock);
	if (counts && !was_counted)
		vitals->incidents[class][incident->cause]++;
}

ongoing_vec vitals_copy_ongoing(struct vitals *vitals)
{
	ongoing_vec copy = { 0 };
	pthread_mutex_lock(&vitals->lock);
	VEC_EACH(ongoing, &vitals->ongoing)
		vec_push(&copy, *ongoing);
	pthread_mutex_unlock(&vitals->lock);
	return copy;
}
