// What a supervisor's threads note as they work, for another thread to show.
#pragma once
#include "model/incident.h"
#include "model/profile/profile.h"

#include <pthread.h>

enum { CLASS_BACKLOG = MAX_CLASSES, CLASS_REPLY };

// An incident whose unit is still running.
struct ongoing {
	uint64_t serial;
	uint32_t class;
	pid_t pid, tid;
	int64_t time_ns, threshold_ns;
	int64_t start_ns; // On the monotonic clock.
	enum cause cause;
	bool is_counted;
};

typedef VEC(struct ongoing) ongoing_vec;

// A zeroed one is ready.
struct stats {
	const struct profile *_Atomic profile; // NULL until guarding begins.
	_Atomic int64_t due_ns;		       // When the watchdog means to run next.
	_Atomic uint64_t incidents[CLASS_REPLY + 1][CAUSE_COUNT];
	_Atomic uint64_t unexamined; // Overruns that came too fast to become incidents.
	_Atomic uint64_t store_failures;
	_Atomic uint32_t unguarded_processes;
	_Atomic bool has_unguarded_threads; // That serve most of the clients.
	pthread_mutex_t lock;		    // For `ongoing`. Readers hold it only to copy that.
	ongoing_vec ongoing;
};

// For each version of the incident with this serial, in order; NULL takes it back. It is counted
// once: when it ends, or hangs.
void stats_note(struct stats *stats, uint64_t serial, uint32_t class,
		const struct incident *incident, bool is_final);
ongoing_vec stats_copy_ongoing(struct stats *stats); // The result is the caller's.

// Whether it has run on for so long that nobody should wait for its end to hear of it.
static inline bool incident_is_hanging(const struct incident *incident)
{
	return incident->elapsed_ns - incident->threshold_ns >= NS_PER_S;
}
