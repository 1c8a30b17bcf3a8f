// Resolves incidents, stores them and hands them to the sinks, on a thread of its own. A slow disk,
// a locked store or a full pipe then never holds up the watchdog.
#pragma once
#include "guard/inspect/raw_incident.h"
#include "guard/watch/sink.h"

struct recorder_options {
	struct store *store;
	struct run_facts run; // With its profile.
	bool names_peers;
	sink_vec sinks; // Open already.
	struct stats *stats;
};

struct recorder;
MUST_CHECK struct error *recorder_start(const struct recorder_options *options,
					struct recorder **out);
void recorder_stop(struct recorder *recorder); // Once everything is written.

// Takes what the raw incident owns. If too much is waiting already, it is only counted.
void recorder_add(struct recorder *recorder, struct raw_incident *raw);
// Looks up the peer while the connection is still open. Takes the link.
void recorder_add_peer(struct recorder *recorder, uint64_t serial, pid_t pid, char *link);
// Takes the counts.
void recorder_add_counts(struct recorder *recorder, struct latency_count *counts, size_t count,
			 uint64_t unstored);
