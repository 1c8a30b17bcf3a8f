#include "agent/patcher.h"

#include "agent/probe.h"
#include "agent/shared.h"

// Half of it, to leave room for the size of the module and of its stubs.
#define REACH ((uintptr_t)ARCH_JUMP_REACH / 2 + 1)

struct module_table module_table;

// Stubs are mapped as code from the start, since MemoryDenyWriteExecute lets nothing become code.
static uint8_t *map_code(uintptr_t address, size_t size, int flags)
{
	return agent_mapped(SYS(mmap, address, size, PROT_READ | PROT_EXEC,
				MAP_PRIVATE | MAP_ANONYMOUS | flags, -1));
}

static uint8_t *map_near(uintptr_t wanted, uintptr_t address, size_t size)
{
	uint8_t *memory = map_code(address, size, address ? MAP_FIXED_NOREPLACE : 0);
	if (!memory || (uintptr_t)memory - wanted + REACH < 2 * REACH)
		return memory;
	SYS(munmap, memory, size);
	return NULL;
}

// Threads' stacks can fill all the space below the libraries, so searching all of it
// is the last resort.
static uint8_t *find_room(uintptr_t site, size_t size)
{
	enum { STEP = 1 << 18 };
	uintptr_t base = ROUND_DOWN(site, STEP), span = ROUND_UP(size, STEP),
		  depth = MIN(base, REACH);
	uint8_t *memory = map_near(site, 0, size);
	// Below first. Above, start far away, because the heap grows upwards from the executable.
	for (uintptr_t distance = span; !memory && distance < depth; distance *= 2)
		memory = map_near(site, base - distance, size);
	for (uintptr_t distance = REACH - span; !memory && distance > span; distance -= STEP)
		if (base + distance + size <= probe_stack_limit())
			memory = map_near(site, base + distance, size);
	for (uintptr_t distance = span; !memory && distance < depth; distance += STEP)
		memory = map_near(site, base - distance, size);
	return memory;
}

static struct stubs map_stubs(const struct plan *plan, uintptr_t bias)
{
	if (!plan || !plan->site_count)
		return (struct stubs){ 0 };
	uint8_t *code = find_room(bias + plan_sites(plan)->address, plan->code_size);
	if (!code)
		agent_count_trouble(TROUBLE_NO_ROOM);
	return (struct stubs){ code, code ? plan->code_size : 0 };
}

static bool write_stubs(struct stubs stubs, const struct plan *plan, uintptr_t bias)
{
	uintptr_t address = (uintptr_t)stubs.code;
	if (SYS(mprotect, address, stubs.size, PROT_READ | PROT_WRITE) == 0) {
		plan_link(plan, &module_table.links, bias, address, stubs.code);
		if (SYS(mprotect, address, stubs.size, PROT_READ | PROT_EXEC) == 0)
			return true;
	}
	uint8_t *copy = agent_alloc(stubs.size);
	if (copy)
		plan_link(plan, &module_table.links, bias, address, copy);
	bool is_written = map_code(address, stubs.size, MAP_FIXED) && copy &&
			  pages_write_through_proc(stubs.code, copy, stubs.size);
	if (copy)
		SYS(munmap, copy, stubs.size);
	return is_written;
}

static void point_originals(const struct plan *plan, struct stubs stubs)
{
	for (enum libc_call call = 0; call < CALL_COUNT; call++)
		if (plan->originals[call])
			agent.originals[call] =
				(libc_function *)(stubs.code + plan->originals[call]);
}

// The sites of one plan, in order, and the stubs that they jump to.
struct site_list {
	const struct plan_site *next, *end;
	const uint8_t *stubs;
};

static struct site_list list_sites(const struct plan *plan, struct stubs stubs)
{
	if (!stubs.code)
		return (struct site_list){ 0 };
	return (struct site_list){ plan_sites(plan), plan_sites(plan) + plan->site_count,
				   stubs.code };
}

// The site that comes next, or NULL.
static const struct plan_site *peek(const struct site_list *list)
{
	return list->next && list->next < list->end ? list->next : NULL;
}

static uint32_t next_address(const struct site_list *list)
{
	const struct plan_site *site = peek(list);
	return site ? site->address : UINT32_MAX;
}

// What this plan wants at the site: its jump, or else the original code.
static bool take_bytes(struct site_list *list, const struct plan_site *site, const uint8_t *at,
		       uint8_t bytes[ARCH_JUMP_SIZE])
{
	bool has_jump = peek(list) && list->next->address == site->address;
	if (has_jump)
		arch_encode_jump(bytes, (uintptr_t)at, (uintptr_t)list->stubs + list->next++->stub);
	else
		memcpy(bytes, site->original, ARCH_JUMP_SIZE);
	return has_jump;
}

static bool holds(const uint8_t *site, const uint8_t bytes[ARCH_JUMP_SIZE])
{
	return memcmp(site, bytes, ARCH_JUMP_SIZE) == 0;
}

static enum patch_outcome rewrite_sites(uintptr_t bias, struct site_list old, struct site_list new,
					struct code_writer *writer)
{
	enum patch_outcome outcome = PATCH_DONE;
	for (const struct plan_site *site;
	     (site = peek(next_address(&old) < next_address(&new) ? &old : &new));) {
		uint8_t *at = (uint8_t *)(bias + site->address);
		uint8_t old_jump[ARCH_JUMP_SIZE], wanted[ARCH_JUMP_SIZE];
		bool was_planned = take_bytes(&old, site, at, old_jump);
		take_bytes(&new, site, at, wanted);
		if (!pages_are_readable(writer->map, at, ARCH_JUMP_SIZE) || holds(at, wanted))
			continue;
		bool has_old_jump = was_planned && holds(at, old_jump);
		if (!has_old_jump && !holds(at, site->original))
			agent_count_trouble(TROUBLE_CODE_CHANGED);
		else if ((writer->is_live && !has_old_jump) ||
			 !pages_write_site(writer, at, wanted))
			outcome = MAX(outcome, has_old_jump ? PATCH_STUCK : PATCH_UNWRITTEN);
	}
	pages_finish_writing(writer);
	return outcome;
}

// Whether our jumps are all that sets the page apart from the file's. The program, a debugger or a
// uprobe may have changed it too.
static bool differs_only_by(struct site_list sites, uintptr_t bias, uint64_t file_hash)
{
	static uint64_t copy[ARCH_PAGE_SIZE / sizeof(uint64_t)]; // Under the lock on modules.
	uint32_t page = plan_site_page(sites.next);
	memcpy(copy, (const void *)(bias + page), sizeof(copy));
	while (next_address(&sites) - page < ARCH_PAGE_SIZE) {
		const struct plan_site *site = sites.next;
		uint8_t jump[ARCH_JUMP_SIZE], *in_copy = (uint8_t *)copy + (site->address - page);
		take_bytes(&sites, site, (const uint8_t *)(bias + site->address), jump);
		if (holds(in_copy, jump))
			memcpy(in_copy, site->original, ARCH_JUMP_SIZE);
	}
	return plan_hash_page(copy) == file_hash;
}

static void skip_to(struct site_list *list, uint64_t address)
{
	while (peek(list) && list->next->address < address)
		list->next++;
}

// Drops the plan's pages from `first` to `end`, but for those in which `kept` has a site.
static void drop_plan_pages(const struct module *module, const struct code_map *map,
			    struct site_list kept, size_t first, size_t end)
{
	struct site_list sites = list_sites(module->plan, module->stubs);
	struct code_range run = { 0 };
	for (size_t i = 0; i < end && peek(&sites); i++) {
		uint32_t page = plan_site_page(sites.next);
		uintptr_t address = module->bias + page;
		skip_to(&kept, page);
		if (i >= first && next_address(&kept) - page >= ARCH_PAGE_SIZE &&
		    pages_can_be_dropped(map, address) &&
		    differs_only_by(sites, module->bias, plan_page_hashes(module->plan)[i])) {
			if (run.end != address) {
				pages_drop(run.start, run.end - run.start);
				run.start = address;
			}
			run.end = address + ARCH_PAGE_SIZE;
		}
		skip_to(&sites, (uint64_t)page + ARCH_PAGE_SIZE);
	}
	pages_drop(run.start, run.end - run.start);
}

size_t patcher_drop_pages(struct module *module, const struct code_map *map, size_t most)
{
	size_t first = module->pages_dropped;
	size_t count = module->stubs.code ? MIN(module->plan->page_count - first, most) : 0;
	if (count)
		drop_plan_pages(module, map, (struct site_list){ 0 }, first, first + count);
	module->pages_dropped += count;
	return count;
}

// Here and below the table changes before anything is unmapped, since another thread may fork.
static void retire(const struct plan *plan, struct stubs stubs)
{
	shared_unmap_plan(plan);
	if (stubs.code && module_table.retired_count < LENGTH(module_table.retired))
		module_table.retired[module_table.retired_count++] = stubs;
}

static uint32_t freeable_count; // The first so many of the retired stubs.

void patcher_mark_freeable(void)
{
	freeable_count = module_table.retired_count;
}

bool patcher_free_one(void)
{
	if (!freeable_count)
		return false;
	struct stubs *place = &module_table.retired[--freeable_count], stubs = *place;
	*place = module_table.retired[--module_table.retired_count];
	SYS(munmap, stubs.code, stubs.size);
	return true;
}

static void set_plan(struct module *module, const struct plan *plan, struct stubs stubs)
{
	struct module old = *module;
	module->stubs = (struct stubs){ 0 };
	atomic_signal_fence(memory_order_seq_cst);
	module->plan = plan;
	atomic_signal_fence(memory_order_seq_cst);
	module->stubs = stubs;
	module->pages_dropped = 0;
	module->trace_number = plan && plan->phase == PHASE_TRACE && plan->module < MAX_MODULES
				       ? plan->module + 1
				       : 0;
	module_table.has_traced |= module->trace_number != 0;
	retire(old.plan, old.stubs);
}

void patcher_place(struct module *module, const struct plan *plan)
{
	set_plan(module, plan, map_stubs(plan, module->bias));
}

enum patch_outcome patcher_apply(struct module *module, const struct plan *plan,
				 const struct code_map *map, bool is_live)
{
	struct stubs stubs = map_stubs(plan, module->bias);
	bool has_stubs = stubs.code && write_stubs(stubs, plan, module->bias);
	struct site_list old = list_sites(module->plan, module->stubs), none = { 0 };
	struct site_list new = has_stubs ? list_sites(plan, stubs) : none;
	struct code_writer writer = { map, is_live };
	if (has_stubs)
		point_originals(plan, stubs);
	drop_plan_pages(module, map, new, 0, SIZE_MAX);
	enum patch_outcome outcome = rewrite_sites(module->bias, old, new, &writer);
	// Code that cannot be written can still be dropped, and the new jumps left for later.
	if (outcome == PATCH_STUCK && has_stubs) {
		drop_plan_pages(module, map, none, 0, SIZE_MAX);
		outcome = rewrite_sites(module->bias, old, none, &writer) ?: PATCH_UNWRITTEN;
	}
	if (outcome == PATCH_STUCK)
		retire(plan, stubs);
	else
		set_plan(module, plan, stubs);
	return stubs.code && !has_stubs ? MAX(outcome, PATCH_UNWRITTEN) : outcome;
}

void patcher_forget(struct module *module)
{
	struct module old = *module;
	*module = (struct module){ 0 };
	shared_unmap_plan(old.plan);
	if (old.stubs.code)
		SYS(munmap, old.stubs.code, old.stubs.size);
}
