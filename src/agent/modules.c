#include "agent/modules.h"

#include "agent/patcher.h"
#include "agent/supervisor.h"
#include "agent/units.h"

#include <sys/single_threaded.h>

#define EACH_MODULE(each)                                   \
	for (struct module * (each) = module_table.entries; \
	     (each) < module_table.entries + module_table.count; (each)++)

struct module_table module_table;
static _Atomic uint32_t list_version = 1;

const uint8_t *modules_segment_bytes(const Elf64_Phdr *segment, const void *context)
{
	const struct dl_phdr_info *info = context;
	for (const Elf64_Phdr *load = info->dlpi_phdr; load < info->dlpi_phdr + info->dlpi_phnum;
	     load++)
		if (load->p_type == PT_LOAD && segment->p_vaddr >= load->p_vaddr &&
		    segment->p_vaddr + segment->p_filesz <= load->p_vaddr + load->p_filesz)
			return (const uint8_t *)(info->dlpi_addr + segment->p_vaddr);
	return NULL;
}

struct module_id modules_id_of(const struct dl_phdr_info *info)
{
	return module_id_of(info->dlpi_phdr, info->dlpi_phnum, modules_segment_bytes, info);
}

static int identify_first(struct dl_phdr_info *info, size_t size, void *id)
{
	*(struct module_id *)id = modules_id_of(info);
	return 1;
}

struct module_id modules_executable_id(void)
{
	struct module_id id = { 0 };
	dl_iterate_phdr(identify_first, &id);
	return id;
}

static const struct plan *guard_plan(const struct module *module)
{
	const struct plan *plan = board_find_plan(agent.board, PHASE_GUARD, &module->id);
	if (plan)
		units_place_module(plan->module, module->bias);
	return plan;
}

static const struct plan *trace_plan(const struct module *module, const char *path)
{
	if (!board_find_plan(agent.board, PHASE_TRACE, &module->id))
		supervisor_ask_plan(&module->id, path);
	return board_find_plan(agent.board, PHASE_TRACE, &module->id);
}

static const struct plan *plan_for(const struct module *module, enum phase phase, const char *path)
{
	if (phase == PHASE_OFF)
		return NULL;
	return phase == PHASE_TRACE ? trace_plan(module, path) : guard_plan(module);
}

static int note_module(struct dl_phdr_info *info, size_t size, void *unused)
{
	struct module *module = NULL;
	EACH_MODULE(known) {
		if (known->segments == info->dlpi_phdr) {
			known->is_loaded = true;
			return 0;
		}
		if (!known->segments)
			module = known;
	}
	if (!module && module_table.count == MAX_MODULES)
		return 0;
	module = module ? module : &module_table.entries[module_table.count++];
	*module = (struct module){
		.segments = info->dlpi_phdr,
		.segment_count = info->dlpi_phnum,
		.bias = info->dlpi_addr,
		.id = modules_id_of(info),
		.is_loaded = true,
	};
	const struct plan *plan = plan_for(module, agent.phase, info->dlpi_name);
	if (plan)
		patcher_apply(module, plan, false);
	list_version++;
	return 0;
}

static bool try_lock(void)
{
	return !atomic_exchange(&module_table.is_locked, true);
}

static void unlock(void)
{
	module_table.is_locked = false;
}

void modules_rescan(void)
{
	while (!try_lock())
		SYS(sched_yield);
	module_table.loader_is_busy = _r_debug.r_state != RT_CONSISTENT;
	if (!module_table.loader_is_busy) {
		EACH_MODULE(module)
			module->is_loaded = false;
		dl_iterate_phdr(note_module, NULL);
		EACH_MODULE(module) {
			if (module->segments && !module->is_loaded) {
				patcher_forget(module);
				*module = (struct module){ 0 };
			}
		}
	}
	unlock();
}

static void enter_phase(enum phase phase)
{
	if (phase_has_guards(phase))
		units_prepare();
	agent.phase = phase;
	agent.is_plain = phase == PHASE_GUARD && !agent.board->stops_by_ptrace;
}

void modules_start(void)
{
	enter_phase(agent.board->phase);
	modules_rescan();
}

static enum phase wanted_phase(void)
{
	enum phase phase = agent.board->phase;
	uint64_t lease_ticks = agent.board->trace_lease_ticks;
	return phase == PHASE_TRACE && lease_ticks && x86_ticks() > lease_ticks ? PHASE_OFF : phase;
}

// No unit may start while no wait would end it. `attach` undoes this once the jumps are in.
static void hold_units(void)
{
	memset(agent.loop_started, false, sizeof(agent.loop_started));
}

static void request_jumps(void)
{
	units_prepare();
	hold_units();
	enter_phase(PHASE_OFF);
	agent.slots.header->jump_requests++;
}

// Returns whether every module has its jumps.
static bool replace_plans(enum phase phase)
{
	bool has_jumps = true;
	EACH_MODULE(module) {
		if (!module->segments)
			continue;
		const struct plan *plan = phase == PHASE_OFF ? NULL : guard_plan(module);
		has_jumps &= patcher_apply(module, plan, !__libc_single_threaded);
	}
	return has_jumps;
}

static bool can_turn_to(enum phase phase)
{
	return agent.phase != phase && agent.phase != PHASE_OFF;
}

static void turn_to(enum phase phase)
{
	if (!can_turn_to(phase) || !try_lock())
		return;
	if (!module_table.loader_is_busy && can_turn_to(phase)) {
		bool keeps_plans = phase_has_guards(agent.phase) && phase != PHASE_OFF;
		if (keeps_plans || replace_plans(phase))
			enter_phase(phase);
		else
			request_jumps();
	}
	unlock();
}

void modules_follow_phase(void)
{
	turn_to(wanted_phase());
}

void modules_heed_end(void)
{
	if (wanted_phase() == PHASE_OFF)
		turn_to(PHASE_OFF);
}

void modules_survey(void)
{
	agent.phase = PHASE_OFF;
	agent.is_plain = false;
	// While nothing was patched, one module may have taken another's place unseen.
	EACH_MODULE(module)
		patcher_retire(module);
	module_table.count = 0;
	modules_rescan();
}

void modules_join(void)
{
	enum phase phase = agent.board->phase;
	patcher_free_retired();
	EACH_MODULE(module)
		if (module->segments)
			patcher_place(module, plan_for(module, phase, ""));
	enter_phase(phase);
	hold_units();
}

void modules_after_fork(void)
{
	// Its holder did not come along. Whatever it left half done is redone, site by site.
	unlock();
}

const struct module *modules_list(size_t *count, uint32_t *version)
{
	*version = list_version;
	*count = module_table.count;
	return module_table.entries;
}
