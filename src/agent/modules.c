#include "agent/modules.h"

#include "agent/patcher.h"
#include "agent/supervisor.h"
#include "agent/units.h"

#include <sys/single_threaded.h>

static struct module modules[MAX_MODULES];
static size_t module_count;
static _Atomic uint32_t list_version = 1;
static atomic_flag locked = ATOMIC_FLAG_INIT;
static bool loader_is_busy;

static const uint8_t *loaded_bytes(const Elf64_Phdr *segment, const void *context)
{
	const struct dl_phdr_info *info = context;
	for (const Elf64_Phdr *load = info->dlpi_phdr; load < info->dlpi_phdr + info->dlpi_phnum;
	     load++)
		if (load->p_type == PT_LOAD && segment->p_vaddr >= load->p_vaddr &&
		    segment->p_vaddr + segment->p_filesz <= load->p_vaddr + load->p_filesz)
			return (const uint8_t *)(info->dlpi_addr + segment->p_vaddr);
	return NULL;
}

static struct module_id identify(const struct dl_phdr_info *info)
{
	return module_id_of(info->dlpi_phdr, info->dlpi_phnum, loaded_bytes, info);
}

static int identify_first(struct dl_phdr_info *info, size_t size, void *id)
{
	*(struct module_id *)id = identify(info);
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

static int note_module(struct dl_phdr_info *info, size_t size, void *unused)
{
	struct module *module = NULL;
	for (struct module *known = modules; known < modules + module_count; known++) {
		if (known->segments == info->dlpi_phdr) {
			known->is_loaded = true;
			return 0;
		}
		if (!known->segments)
			module = known;
	}
	if (!module && module_count == LENGTH(modules))
		return 0;
	module = module ? module : &modules[module_count++];
	*module = (struct module){
		.segments = info->dlpi_phdr,
		.segment_count = info->dlpi_phnum,
		.bias = info->dlpi_addr,
		.id = identify(info),
		.is_loaded = true,
	};
	const struct plan *plan = agent.phase == PHASE_GUARD ? guard_plan(module)
							     : trace_plan(module, info->dlpi_name);
	if (plan)
		patcher_apply(module, plan, false);
	list_version++;
	return 0;
}

void modules_rescan(void)
{
	while (atomic_flag_test_and_set(&locked))
		SYS(sched_yield);
	loader_is_busy = _r_debug.r_state != RT_CONSISTENT;
	if (!loader_is_busy) {
		for (size_t i = 0; i < module_count; i++)
			modules[i].is_loaded = false;
		dl_iterate_phdr(note_module, NULL);
		for (struct module *module = modules; module < modules + module_count; module++) {
			if (module->segments && !module->is_loaded) {
				patcher_forget(module);
				*module = (struct module){ 0 };
			}
		}
	}
	atomic_flag_clear(&locked);
}

static void begin_guarding(void)
{
	units_prepare();
	agent.phase = PHASE_GUARD;
	agent.is_plain = !agent.board->stops_by_ptrace;
}

void modules_start(void)
{
	if (agent.board->phase == PHASE_GUARD)
		begin_guarding();
	modules_rescan();
}

void modules_follow_phase(void)
{
	if (atomic_flag_test_and_set(&locked))
		return;
	if (!loader_is_busy && agent.phase != PHASE_GUARD) {
		for (struct module *module = modules; module < modules + module_count; module++) {
			const struct plan *plan = module->segments ? guard_plan(module) : NULL;
			if (module->segments)
				patcher_apply(module, plan, !__libc_single_threaded);
		}
		begin_guarding();
	}
	atomic_flag_clear(&locked);
}

void modules_after_fork(void)
{
	// Its holder did not come along. Whatever it left half done is redone, site by site.
	atomic_flag_clear(&locked);
}

const struct module *modules_list(size_t *count, uint32_t *version)
{
	*version = list_version;
	*count = module_count;
	return modules;
}
