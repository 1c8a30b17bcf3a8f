#include "agent/modules.h"

#include "agent/bindings.h"
#include "agent/descriptors.h"
#include "agent/exec.h"
#include "agent/plans.h"
#include "agent/probe.h"
#include "agent/requests.h"
#include "agent/supervisor.h"
#include "agent/units.h"

// The program's thread that does this is held meanwhile, so it takes only a millisecond or two.
enum { PAGES_DROPPED_AT_ONCE = 512 };

static _Atomic uint32_t list_version = 1;

const uint8_t *modules_segment_bytes(const Elf64_Phdr *segment, const void *context)
{
	const struct dl_phdr_info *info = context;
	EACH_SEGMENT(load, info)
		if (load->p_type == PT_LOAD && segment->p_vaddr >= load->p_vaddr &&
		    segment->p_vaddr + segment->p_filesz <= load->p_vaddr + load->p_filesz)
			return (const uint8_t *)(info->dlpi_addr + segment->p_vaddr);
	return NULL;
}

struct module_id modules_id_of(const struct dl_phdr_info *info)
{
	return module_id_of(info->dlpi_phdr, info->dlpi_phnum, modules_segment_bytes, info);
}

struct module_id modules_executable_id(void)
{
	struct dl_phdr_info executable = bindings_executable();
	return modules_id_of(&executable);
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
		.is_new = true,
	};
	if (agent.phase == PHASE_TRACE) {
		supervisor_ask_plan(&module->id, info->dlpi_name);
		plans_reserve(module);
	}
	return 0;
}

bool modules_try_lock(void)
{
	return !atomic_exchange(&module_table.is_locked, true);
}

void modules_unlock(void)
{
	module_table.is_locked = false;
}

static void enter_phase(enum phase phase)
{
	if (phase_has_guards(phase == PHASE_HELD ? agent.board->phase : phase))
		units_prepare();
	if (phase == PHASE_HELD) {
		descriptors_forget();
		requests_forget();
	}
	if (!phase_has_guards(phase)) // No unit may start while no wait would end it.
		memset(agent.loops.has_started, false, sizeof(agent.loops.has_started));
	agent_set_phase(phase);
}

// The supervisor learns which process it is from the slots.
static void request_jumps(void)
{
	if (!agent.board->writes_jumps || !units_claim_slot()) {
		agent_count_trouble(TROUBLE_READ_ONLY);
		return;
	}
	thread.slot->wants_jumps = true;
	agent.header->jump_requests++;
}

static void hold_for_jumps(enum patch_outcome outcome)
{
	// Jumps that we could not remove are the supervisor's to remove, before it starts afresh.
	enter_phase(outcome == PATCH_STUCK ? PHASE_OFF : PHASE_HELD);
	request_jumps();
}

// Nothing has had the chance to change the mappings of a module that has just been loaded.
static enum patch_outcome patch_new(struct module *module, bool is_live)
{
	struct code_range ranges[4];
	struct code_map map = { ranges };
	for (size_t i = 0; i < module->segment_count && map.count < LENGTH(ranges); i++) {
		const Elf64_Phdr *segment = &module->segments[i];
		if (segment->p_type == PT_LOAD && segment->p_flags == (PF_R | PF_X))
			ranges[map.count++] = pages_of_segment(segment, module->bias);
	}
	enum phase phase = agent.phase == PHASE_HELD ? PHASE_OFF : agent.phase;
	return patcher_apply(module, plans_choose(module, phase), &map, is_live);
}

// Returns whether all their jumps are in.
static bool patch_new_modules(bool is_live)
{
	bool has_jumps = true;
	EACH_MODULE(module)
		module->is_loaded = false;
	dl_iterate_phdr(note_module, NULL);
	EACH_MODULE(module) {
		if (module->segments && !module->is_loaded) {
			patcher_forget(module);
		} else if (module->segments && module->is_new) {
			has_jumps &= patch_new(module, is_live) == PATCH_DONE;
			module->is_new = false;
			list_version++;
		}
	}
	return has_jumps;
}

void modules_rescan(void)
{
	while (!modules_try_lock())
		SYS(sched_yield);
	module_table.loader_is_busy = bindings_find_loader_state()->r_state != RT_CONSISTENT;
	if (!module_table.loader_is_busy && !patch_new_modules(false))
		request_jumps();
	modules_unlock();
}

void modules_start(bool is_live)
{
	enter_phase(agent.board->phase);
	modules_try_lock();
	if (!patch_new_modules(is_live))
		hold_for_jumps(PATCH_UNWRITTEN);
	modules_unlock();
	// Without the jumps, the plug-ins that the program loads first would be missed.
	supervisor_await_jumps();
}

static enum phase wanted_phase(void)
{
	enum phase phase = agent.board->phase;
	uint64_t lease_ticks = agent.board->trace_lease_ticks;
	return phase == PHASE_TRACE && lease_ticks && agent_ticks() > lease_ticks ? PHASE_OFF
										  : phase;
}

// Returns the worst outcome of any module.
static enum patch_outcome replace_plans(enum phase phase)
{
	struct code_map map = pages_read_map();
	bool is_live = !probe_is_only_thread();
	if (phase == PHASE_OFF)
		exec_unhook(&map, is_live);
	enum patch_outcome worst = PATCH_DONE;
	EACH_MODULE(module) {
		if (!module->segments)
			continue;
		enum patch_outcome outcome =
			patcher_apply(module, plans_choose(module, phase), &map, is_live);
		worst = MAX(worst, outcome);
	}
	return worst;
}

static bool can_switch_to(enum phase phase)
{
	return agent.phase != phase && agent.phase != PHASE_OFF &&
	       (agent.phase != PHASE_HELD || phase == PHASE_OFF);
}

static void switch_to(enum phase phase)
{
	if (!can_switch_to(phase) || !modules_try_lock())
		return;
	if (!module_table.loader_is_busy && can_switch_to(phase)) {
		bool keeps_plans = phase_has_guards(agent.phase) && phase != PHASE_OFF;
		enum patch_outcome outcome = keeps_plans ? PATCH_DONE : replace_plans(phase);
		if (outcome == PATCH_DONE || phase == PHASE_OFF)
			enter_phase(phase);
		else
			hold_for_jumps(outcome);
	}
	modules_unlock();
}

void modules_follow_phase(void)
{
	switch_to(wanted_phase());
}

void modules_stop_if_over(void)
{
	if (wanted_phase() == PHASE_OFF)
		switch_to(PHASE_OFF);
}

void modules_stop(void)
{
	switch_to(PHASE_OFF);
}

static void retire_plans(void)
{
	EACH_MODULE(module)
		patcher_place(module, NULL);
}

void modules_list_afresh(void)
{
	enter_phase(PHASE_OFF);
	// While nothing was patched, one module may have taken another's place unseen.
	retire_plans();
	module_table.count = 0;
	modules_rescan();
}

void modules_retire(void)
{
	if (agent.phase == PHASE_OFF)
		retire_plans();
	patcher_mark_freeable();
	module_table.has_garbage |= module_table.has_traced || module_table.retired_count;
	module_table.has_traced = false;
}

void modules_place(void)
{
	enum phase phase = agent.board->phase;
	EACH_MODULE(module)
		if (module->segments)
			patcher_place(module, plans_choose(module, phase));
	enter_phase(PHASE_HELD);
}

void modules_drop_pages(const struct code_range *ranges, size_t count)
{
	if (!modules_try_lock())
		return;
	enter_phase(PHASE_OFF);
	size_t left = PAGES_DROPPED_AT_ONCE;
	EACH_MODULE(module)
		left -= patcher_drop_pages(module, &(struct code_map){ ranges, count }, left);
	modules_unlock();
}

void modules_after_fork(void)
{
	// The lock's holder is not in the child. What it left half done is redone, site by site.
	modules_unlock();
	if (agent.phase == PHASE_HELD)
		request_jumps();
}

const struct module *modules_list(size_t *count, uint32_t *version)
{
	*version = list_version;
	*count = module_table.count;
	return module_table.entries;
}
