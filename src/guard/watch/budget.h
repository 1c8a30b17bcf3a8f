// Keeps a storm of overruns from costing the machine more than a little.
#pragma once
#include "base/macros.h"

struct budget {
	int64_t last_ns, last_cpu_ns;
	double cpu_ns;	  // That inspection may still spend.
	double incidents; // That may still be stored without stacks.
};

void budget_init(struct budget *budget, int64_t now_ns, int64_t cpu_ns);
// `cpu_ns` is all the CPU time that the supervisor has used, with that of its tracers.
void budget_update(struct budget *budget, int64_t now_ns, int64_t cpu_ns);
// As the budget runs low, it is kept for the units that overrun by most.
bool budget_allows_look(const struct budget *budget, int64_t elapsed_ns, int64_t threshold_ns);
bool budget_take_incident(struct budget *budget);
