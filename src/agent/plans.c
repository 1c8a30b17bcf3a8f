#include "agent/plans.h"

#include "agent/patcher.h"
#include "agent/shared.h"
#include "agent/units.h"

#define EACH_TRACED(each)                                           \
	for (struct traced_process * (each) = agent.header->traced; \
	     (each) < agent.header->traced + LENGTH(agent.header->traced); (each)++)

// Each wrapper goes on into one copy of its library, so a second copy must not lead to it.
static bool has_twin(const struct module *module)
{
	EACH_MODULE(other)
		if (other != module && other->is_loaded && module_id_equal(&other->id, &module->id))
			return true;
	return false;
}

const struct plan *plans_choose(const struct module *module, enum phase phase)
{
	if (phase == PHASE_OFF)
		return NULL;
	const struct plan *plan = shared_map_plan(phase, &module->id);
	if (plan && phase != PHASE_TRACE)
		units_place_module(plan->module, module->bias);
	if (!plan)
		return NULL;
	// Without the wrappers, a process would never notice that tracing is over.
	if (plan_has_wrappers(plan) ? !has_twin(module)
				    : phase != PHASE_TRACE || !agent.is_untraced)
		return plan;
	shared_unmap_plan(plan);
	return NULL;
}

static bool is_alive(int32_t pid)
{
	return pid > 0 && SYS(kill, pid, 0) != -ESRCH;
}

static struct traced_process *find_record(int32_t pid)
{
	EACH_TRACED(record)
		if (record->pid == pid && record->executable == agent.executable)
			return record;
	EACH_TRACED(record) {
		int32_t owner = record->pid;
		if ((owner == pid || !is_alive(owner)) &&
		    atomic_compare_exchange_strong(&record->pid, &owner, pid)) {
			record->executable = agent.executable;
			record->cost_bytes = 0;
			return record;
		}
	}
	return NULL;
}

// Those that came first go on, so that many which start together do not all stop half-way.
static bool fits_budget(const struct traced_process *own)
{
	size_t earlier = 0, most_bytes = own->cost_bytes;
	EACH_TRACED(record) {
		if (record->executable != own->executable || !is_alive(record->pid))
			continue;
		earlier += record < own;
		most_bytes = MAX(most_bytes, record->cost_bytes);
	}
	return earlier < FEWEST_TRACED_PROCESSES ||
	       (earlier + 1) * most_bytes <= TRACE_BUDGET_BYTES;
}

void plans_reserve(const struct module *module)
{
	const struct plan *plan =
		agent.is_untraced ? NULL : shared_map_plan(PHASE_TRACE, &module->id);
	if (!plan)
		return;
	struct traced_process *record = find_record((int32_t)SYS(getpid));
	if (record)
		record->cost_bytes += plan_cost_bytes(plan);
	shared_unmap_plan(plan);
	agent.is_untraced = !record || !fits_budget(record);
}
