#include "guard/watch/budget.h"

#define CPU_SHARE 0.025
#define CPU_BURST_NS (300.0 * NS_PER_MS)
#define INCIDENTS_PER_S 10.0
#define INCIDENT_BURST 200.0

void budget_init(struct budget *budget, int64_t now_ns, int64_t cpu_ns)
{
	*budget = (struct budget){ now_ns, cpu_ns, CPU_BURST_NS, INCIDENT_BURST };
}

void budget_update(struct budget *budget, int64_t now_ns, int64_t cpu_ns)
{
	double passed_ns = (double)(now_ns - budget->last_ns);
	double cpu_left =
		budget->cpu_ns + CPU_SHARE * passed_ns - (double)(cpu_ns - budget->last_cpu_ns);
	*budget = (struct budget){
		now_ns,
		cpu_ns,
		MAX(MIN(cpu_left, CPU_BURST_NS), -CPU_BURST_NS),
		MIN(budget->incidents + INCIDENTS_PER_S * passed_ns / NS_PER_S, INCIDENT_BURST),
	};
}

bool budget_allows_look(const struct budget *budget, int64_t elapsed_ns, int64_t threshold_ns)
{
	if (budget->cpu_ns > CPU_BURST_NS / 2)
		return true;
	return budget->cpu_ns > 0 && (elapsed_ns > 4 * threshold_ns || elapsed_ns > NS_PER_S);
}

bool budget_take_incident(struct budget *budget)
{
	if (budget->incidents < 1)
		return false;
	budget->incidents--;
	return true;
}
