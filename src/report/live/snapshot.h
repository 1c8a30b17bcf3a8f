// A guarded program's figures at one moment. Counts run from the start of guarding.
#pragma once
#include "guard/link/histograms.h"
#include "guard/watch/stats.h"

#define UNTYPED_NAME "(untyped)"
#define BACKLOG_NAME "(backlog)"

// Types that share a name share one of these.
struct type_figures {
	char *name;
	int64_t threshold_ns; // Negative if there is none.
	latency_vec latencies;
	uint64_t incidents[CAUSE_COUNT];
};

struct late_unit {
	uint32_t type; // An index.
	pid_t pid, tid;
	int64_t time_ns, elapsed_ns, threshold_ns; // As in its incident.
	enum cause cause;
};

// A zeroed one is empty. Its texts are printable.
struct snapshot {
	char *program;
	pid_t supervisor;
	int64_t taken_ns;		// On the monotonic clock.
	VEC(struct type_figures) types; // There are none until guarding begins.
	VEC(struct late_unit) late;
};

void snapshot_free(struct snapshot *snapshot); // Leaves it empty.
#define AUTO_SNAPSHOT CLEANUP(snapshot_free)

// Only reads the shared memory, so any thread may call it, with histograms of its own.
struct snapshot snapshot_take(const char *program, const struct shmem *shmem, struct stats *stats,
			      struct histograms *histograms);

char *snapshot_encode(const struct snapshot *snapshot); // The result is the caller's.
// False if the text is not one. Either way, *out is the caller's to free.
bool snapshot_decode(const char *text, struct snapshot *out);
bool snapshot_type_has_units(const char *name); // Some only have incidents.
