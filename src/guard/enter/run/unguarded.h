// Some servers start their workers by running their own executable again, and the agent may not
// follow: the loader ignores LD_PRELOAD after a change of user, and an environment can be cleared.
// Such a worker never asks to join, so it has to be looked for.
#pragma once
#include "guard/link/shmem.h"

// A zeroed one is ready for use.
struct unguarded_search {
	int64_t start_ns, next_ns;
	pid_t candidate;
};

// To be called often. It looks a few times in the first minute, and warns once.
void unguarded_search_step(struct unguarded_search *search, const struct shmem *shmem,
			   int64_t now_ns);
