// Completes, stores and announces incidents, on a thread of its own. A slow disk, a locked store or
// a full pipe then never holds up the watchdog.
#pragma once
#include "guard/inspect/raw_incident.h"
#include "model/store/writer.h"
#include "report/live/hook.h"

struct recorder_options {
	const struct profile *profile;
	struct store *store;
	struct run_facts run;
	bool names_peers;
	bool is_quiet;
	struct hook_options hook;
	struct stats *stats;
};

struct recorder;
MUST_CHECK struct error *recorder_start(const struct recorder_options *options,
					struct recorder **out);
void recorder_stop(struct recorder *recorder); // Once everything is written.

// Takes what the raw owns. If too much is waiting already, it is only counted.
void recorder_add(struct recorder *recorder, struct raw_incident *raw);
// Looks up the peer while the connection is still open. Takes the link.
void recorder_add_peer(struct recorder *recorder, uint64_t serial, pid_t pid, char *link);
// Takes the counts.
void recorder_add_counts(struct recorder *recorder, struct latency_count *counts, size_t count,
			 uint64_t unstored);
