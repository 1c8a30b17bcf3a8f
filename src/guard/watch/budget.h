// Keeps a storm of overruns from costing the machine more than a little.
#pragma once
#include "abi/rules.h"
#include "base/rate_limit.h"

// What each class has for itself, so that a storm of one cannot hide another.
struct reserve {
	struct rate_limit first_looks; // Units that get a few stacks with no CPU time left.
	struct rate_limit incidents;
};

struct budget {
	struct rate_limit cpu_ns, incidents, replies;
	struct reserve reserves[MAX_CLASSES];
	int64_t last_cpu_ns;
	bool has_looked;    // Since then.
	int64_t put_off_ns; // When a look was last refused.
};

struct budget budget_new(int64_t cpu_ns);
// Whether a unit that has run for this long may be inspected now. `cpu_ns` is all the CPU time that
// the supervisor has used, with that of its tracers.
bool budget_take_look(struct budget *budget, int64_t now_ns, int64_t cpu_ns, int64_t elapsed_ns,
		      int64_t threshold_ns);
