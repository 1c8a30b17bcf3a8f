// Keeps a storm of overruns from costing the machine more than a little.
#pragma once
#include "base/rate_limit.h"

struct budget {
	struct rate_limit cpu_ns, incidents;
	struct rate_limit
		first_looks; // Units that get a few stacks even when there is no CPU time left.
	int64_t last_cpu_ns;
	bool has_looked; // Since then.
};

struct budget budget_new(int64_t cpu_ns);
// Whether a unit that has run for this long may be inspected now. `cpu_ns` is all the CPU time that
// the supervisor has used, with that of its tracers.
bool budget_take_look(struct budget *budget, int64_t now_ns, int64_t cpu_ns, int64_t elapsed_ns,
		      int64_t threshold_ns);
