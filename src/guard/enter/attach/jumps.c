#include "guard/enter/attach/jumps.h"

#include "arch/cpu.h"
#include "base/clock.h"
#include "base/text.h"
#include "binary/elf/system.h"

#include <errno.h>

enum { MOST_PLAN_BYTES = 128 << 20 }; // In all: no board holds more.

// Only the entries that are in use, since there is room for many.
static bool read_table(const struct target *target, struct module_table *table)
{
	uintptr_t address = (uintptr_t)target->control.modules;
	size_t entries = offsetof(struct module_table, entries);
	size_t retired = offsetof(struct module_table, retired);
	return target_read(target, address, table, entries) && !table->is_locked &&
	       table->count <= LENGTH(table->entries) &&
	       table->retired_count <= LENGTH(table->retired) &&
	       target_read(target, address + entries, table->entries,
			   table->count * sizeof(*table->entries)) &&
	       target_read(target, address + retired, table->retired,
			   table->retired_count * sizeof(*table->retired));
}

static bool can_be_linked(const struct plan *plan)
{
	bool is_sound = plan->code_size >= sizeof(uint64_t[HOOK_COUNT]);
	for (const struct arch_fixup *fixup = plan_fixups(plan);
	     is_sound && fixup < plan_fixups(plan) + plan->fixup_count; fixup++)
		is_sound = fixup->kind <= FIXUP_SLOT &&
			   fixup->offset <= plan->code_size - sizeof(uint32_t);
	return is_sound;
}

static struct plan *read_plan(const struct target *target, const struct module *module,
			      size_t most_bytes)
{
	struct plan head;
	uintptr_t address = (uintptr_t)module->plan;
	if (!module->segments || !target_read(target, address, &head, sizeof(head)) ||
	    plan_size(&head) > most_bytes)
		return NULL;
	AUTO_FREE struct plan *plan = xcalloc(1, plan_size(&head));
	*plan = head;
	if (!target_read(target, address + sizeof(head), plan + 1,
			 plan_size(&head) - sizeof(head)) ||
	    !can_be_linked(plan))
		return NULL;
	return take(&plan);
}

struct error *jumps_read(const struct target *target, struct jumps **out)
{
	AUTO(jumps_free) struct jumps *jumps = xcalloc(1, sizeof(*jumps));
	jumps->target = target;
	if (!read_table(target, &jumps->table))
		return target_try_later("the agent is busy");
	size_t left_bytes = MOST_PLAN_BYTES;
	for (uint32_t i = 0; i < jumps->table.count; i++) {
		struct plan *plan = read_plan(target, &jumps->table.entries[i], left_bytes);
		left_bytes -= plan ? plan_size(plan) : 0;
		if (plan)
			vec_push(&jumps->modules, { &jumps->table.entries[i], plan });
	}
	*out = take(&jumps);
	return NULL;
}

void jumps_free(struct jumps *jumps)
{
	VEC_EACH(patched, &jumps->modules) {
		free(patched->plan);
		free(patched->stubs);
	}
	vec_free(&jumps->modules);
	vec_free(&jumps->changes);
	free(jumps);
}

bool jumps_are_current(const struct jumps *jumps)
{
	static struct module_table now;
	const struct module_table *then = &jumps->table;
	bool is_same = read_table(jumps->target, &now) && now.count == then->count &&
		       now.retired_count == then->retired_count &&
		       now.loader_is_busy == then->loader_is_busy;
	for (uint32_t i = 0; is_same && i < now.count; i++)
		is_same = now.entries[i].plan == then->entries[i].plan &&
			  now.entries[i].stubs.code == then->entries[i].stubs.code &&
			  now.entries[i].bias == then->entries[i].bias;
	return is_same;
}

bool jumps_are_for_tracing(const struct jumps *jumps)
{
	VEC_EACH(patched, &jumps->modules)
		if (patched->plan->phase == PHASE_TRACE)
			return true;
	return false;
}

static bool holds_any(const u64_vec *positions, uint64_t start, size_t size)
{
	size_t count = positions && size ? vec_count_up_to(positions, start + size - 1) : 0;
	return count && positions->items[count - 1] >= start;
}

static bool is_in_use(struct stubs stubs, const u64_vec *positions)
{
	return holds_any(positions, (uintptr_t)stubs.code, stubs.size);
}

bool jumps_are_in_use(const struct jumps *jumps, const u64_vec *positions, bool calls_vdso)
{
	bool is_used = false;
	for (uint32_t i = 0; i < jumps->table.retired_count; i++)
		is_used |= is_in_use(jumps->table.retired[i], positions);
	for (uint32_t i = 0; i < jumps->table.count; i++)
		is_used |= is_in_use(jumps->table.entries[i].stubs, positions);
	VEC_EACH(range, &jumps->target->ranges)
		is_used |= (strcmp(text_base_name(range->path), AGENT_FILE) == 0 ||
			    (calls_vdso && strcmp(range->path, "[vdso]") == 0)) &&
			   holds_any(positions, range->start, range->end - range->start);
	return is_used;
}

// One page as it is to be written.
struct page_edit {
	uint64_t address;
	size_t size;
	uint8_t bytes[ARCH_PAGE_SIZE + ARCH_JUMP_SIZE];
	size_t changed, occupied;
};

static void encode_jump(const struct module *module, const struct plan_site *site,
			uint8_t jump[ARCH_JUMP_SIZE])
{
	arch_encode_jump(jump, module->bias + site->address,
			 (uintptr_t)module->stubs.code + site->stub);
}

// A site that holds neither its own code nor our jump is someone else's, and is left alone.
static void edit_site(struct page_edit *edit, const struct module *module,
		      const struct plan_site *site, bool adds, const u64_vec *positions)
{
	uint64_t address = module->bias + site->address;
	uint8_t jump[ARCH_JUMP_SIZE], *bytes = edit->bytes + site->address % ARCH_PAGE_SIZE;
	encode_jump(module, site, jump);
	if (memcmp(bytes, adds ? site->original : jump, ARCH_JUMP_SIZE) == 0) {
		if (holds_any(positions, address + 1, ARCH_JUMP_SIZE - 1)) {
			edit->occupied++;
		} else {
			memcpy(bytes, adds ? jump : site->original, ARCH_JUMP_SIZE);
			edit->changed++;
		}
	}
}

// No site spans two pages, so each write leaves every site whole.
static void edit_page(const struct jumps *jumps, const struct page_change *change,
		      const u64_vec *positions, struct page_edit *edit)
{
	const struct module *module = change->patched->module;
	edit->changed = edit->occupied = 0;
	if (!change->sites) {
		edit->address = (uintptr_t)module->stubs.code + change->stubs_offset;
		edit->size = MIN(change->patched->plan->code_size - change->stubs_offset,
				 ARCH_PAGE_SIZE);
		const uint8_t *wanted = change->patched->stubs + change->stubs_offset;
		edit->changed =
			target_read(jumps->target, edit->address, edit->bytes, edit->size) &&
			memcmp(edit->bytes, wanted, edit->size) != 0;
		memcpy(edit->bytes, wanted, edit->size);
		return;
	}
	edit->address = module->bias + plan_site_page(change->sites);
	edit->size = ARCH_PAGE_SIZE;
	if (target_read(jumps->target, edit->address, edit->bytes, edit->size))
		for (size_t i = 0; i < change->site_count; i++)
			edit_site(edit, module, &change->sites[i], jumps->adds, positions);
}

// A wrapped call goes on within its site's stub.
static void note_wrappers(struct jumps *jumps, const struct page_change *change,
			  const struct page_edit *edit)
{
	const struct plan *plan = change->patched->plan;
	const struct plan_site *last = plan_sites(plan) + plan->site_count - 1;
	for (const struct plan_site *site = change->sites;
	     site < change->sites + change->site_count; site++) {
		uint8_t jump[ARCH_JUMP_SIZE];
		encode_jump(change->patched->module, site, jump);
		bool has_jump = memcmp(edit->bytes + site->address % ARCH_PAGE_SIZE, jump,
				       ARCH_JUMP_SIZE) == 0;
		for (enum libc_call call = 0; call < CALL_COUNT; call++)
			if (plan->originals[call] > site->stub &&
			    (site == last || plan->originals[call] < site[1].stub))
				*(has_jump ? &jumps->wrapped_calls : &jumps->blocked_calls) |=
					call_bit(call);
	}
}

static void consider(struct jumps *jumps, struct page_change change)
{
	struct page_edit edit = { 0 };
	edit_page(jumps, &change, NULL, &edit);
	if (edit.changed)
		vec_push(&jumps->changes, change);
	if (change.sites && plan_has_wrappers(change.patched->plan))
		note_wrappers(jumps, &change, &edit);
}

static void list_stub_pages(struct jumps *jumps, struct patched_module *patched)
{
	const struct module *module = patched->module;
	patched->stubs = xcalloc(1, patched->plan->code_size);
	plan_link(patched->plan, &jumps->table.links, module->bias, (uintptr_t)module->stubs.code,
		  patched->stubs);
	for (size_t at = 0; at < patched->plan->code_size; at += ARCH_PAGE_SIZE)
		consider(jumps, (struct page_change){ patched, at });
}

static void list_site_pages(struct jumps *jumps, const struct patched_module *patched)
{
	const struct plan_site *site = plan_sites(patched->plan),
			       *end = site + patched->plan->site_count;
	while (site < end) {
		const struct plan_site *first = site;
		while (site < end && plan_site_page(site) == plan_site_page(first))
			site++;
		consider(jumps, (struct page_change){ patched, .sites = first,
						      .site_count = site - first });
	}
}

// All the stubs come before the first jump. A thread that is in a stub as its jump is removed goes
// on from there to the instruction after the site.
void jumps_list_changes(struct jumps *jumps, bool adds)
{
	jumps->adds = adds;
	VEC_EACH(patched, &jumps->modules)
		if (adds && patched->module->stubs.code)
			list_stub_pages(jumps, patched);
	VEC_EACH(patched, &jumps->modules)
		if (patched->module->stubs.code)
			list_site_pages(jumps, patched);
}

// Not before the stubs are whole, since a thread in a wrapper may be about to use one.
static void point_originals(const struct jumps *jumps)
{
	VEC_EACH(patched, &jumps->modules) {
		for (enum libc_call call = 0; patched->stubs && call < CALL_COUNT; call++) {
			uint32_t offset = patched->plan->originals[call];
			uint64_t address = (uintptr_t)patched->module->stubs.code + offset;
			if (offset)
				target_write(jumps->target,
					     (uintptr_t)jumps->target->control.originals +
						     call * sizeof(address),
					     &address, sizeof(address));
		}
	}
}

struct error *jumps_make_changes(const struct jumps *jumps, const u64_vec *positions,
				 int64_t deadline_ns)
{
	bool has_originals = !jumps->adds;
	size_t occupied = 0;
	VEC_EACH(change, &jumps->changes) {
		if (clock_now_ns() > deadline_ns)
			return error_os(EINPROGRESS, "there are more jumps to write");
		if (change->sites && !has_originals) {
			point_originals(jumps);
			has_originals = true;
		}
		struct page_edit edit;
		edit_page(jumps, change, positions, &edit);
		occupied += edit.occupied;
		if (edit.changed &&
		    !target_write(jumps->target, edit.address, edit.bytes, edit.size))
			return error_hint(
				error_os(errno, "cannot write to the code of process %d",
					 jumps->target->pid),
				"Boot with proc_mem.force_override=ptrace, or use 'perfguard run'.");
	}
	return occupied ? target_try_later("a thread is inside a site") : NULL;
}
