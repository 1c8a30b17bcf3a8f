#include "guard/watch/budget.h"

#define CPU_SHARE 0.025
#define CPU_BURST_NS (150.0 * NS_PER_MS)
// Other work, such as learning, is charged only so far, or it could leave nothing for a long stall.
#define OTHER_WORK_NS (1.5 * CPU_BURST_NS)
#define INCIDENTS_PER_S 10.0
#define INCIDENT_BURST 200.0
#define RESERVE_PER_S 1.0
#define RESERVE_BURST 8.0

struct budget budget_new(int64_t cpu_ns)
{
	struct budget budget = { { CPU_SHARE * NS_PER_S, CPU_BURST_NS },
				 { INCIDENTS_PER_S, INCIDENT_BURST },
				 { INCIDENTS_PER_S, INCIDENT_BURST },
				 .last_cpu_ns = cpu_ns };
	const struct rate_limit reserve = { RESERVE_PER_S, RESERVE_BURST };
	for (size_t i = 0; i < LENGTH(budget.reserves); i++)
		budget.reserves[i] = (struct reserve){ reserve, reserve };
	return budget;
}

bool budget_take_look(struct budget *budget, int64_t now_ns, int64_t cpu_ns, int64_t elapsed_ns,
		      int64_t threshold_ns)
{
	struct rate_limit *cpu = &budget->cpu_ns;
	bool is_deep = cpu->spent > OTHER_WORK_NS;
	if (budget->has_looked || !is_deep)
		cpu->spent += (double)(cpu_ns - budget->last_cpu_ns);
	budget->last_cpu_ns = cpu_ns;
	rate_limit_refill(cpu, now_ns);
	cpu->spent =
		MIN(cpu->spent, budget->has_looked || is_deep ? 3 * cpu->burst : OTHER_WORK_NS);
	double usual_ns = budget->incidents.usual_size ?: (double)threshold_ns;
	budget->has_looked = rate_limit_left(cpu, (double)elapsed_ns / usual_ns) > 0;
	return budget->has_looked;
}
