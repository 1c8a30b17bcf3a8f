// Chooses the few workers that are traced. Each needs its own copy of all the code, so there are
// only so many places, and they go to the workers that take requests.
#pragma once
#include "base/vec.h"
#include "guard/link/shmem.h"

struct candidate {
	pid_t pid;
	bool is_traced;
	bool is_background; // It ran while it was traced, but took no request.
	int64_t cpu_ns;	    // As last read.
	// Since the choice last changed.
	int64_t used_ns;
	uint32_t active_rounds;
};

struct selection {
	VEC(struct candidate) candidates;
};

struct selection_changes {
	u32_vec to_trace, to_leave;
};

void selection_add(struct selection *selection, pid_t pid);
// Notes what each has done since the last round, and forgets those that have gone.
void selection_measure(struct selection *selection, const struct shmem *shmem);
size_t selection_places(const struct shmem *shmem); // Besides the first process's.
// The result is the caller's.
struct selection_changes selection_choose(struct selection *selection, size_t places);
