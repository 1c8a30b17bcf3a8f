// The steps of entering and leaving one process. Each may be repeated, and does nothing, and stops
// no thread, if it finds its work done. One that has more to do than fits in a short pause returns
// EINPROGRESS. The caller releases the threads.
#pragma once
#include "guard/enter/attach/filter.h"
#include "guard/enter/attach/remote.h"
#include "guard/link/shmem.h"

// What holds for all of a program's processes.
struct attach_config {
	struct shmem *shmem;
	struct image *agent;
	struct filter_needs needs;
	enum phase phase;	// The session's, at the latest step.
	struct stat executable; // A process that has come to run another is left alone.
	bool only_members;	// The agents are preloaded, and we only write jumps for them.
};

struct step_state {
	const struct attach_config *config;
	struct target target;
	struct threads threads;
	struct remote remote; // From when a step has borrowed a thread.
	bool has_retired;
};

typedef struct error *step(struct step_state *state);

MUST_CHECK step step_load;  // The agent.
MUST_CHECK step step_clear; // Jumps of a supervisor that died, or of a phase that is over.
MUST_CHECK step step_check_filters;
MUST_CHECK step step_join;
MUST_CHECK step step_patch;
MUST_CHECK step step_leave;
MUST_CHECK step step_retire; // Frees what tracing left. It soon gives up, for that is optional.

bool steps_has_joined(const struct target *target, const struct attach_config *config);
