#include "attach/jumps.h"

#include "arch/x86_64/cpu.h"
#include "base/text.h"
#include "elf/runtime.h"

#include <errno.h>

enum { MOST_SITES = 1 << 22 };

struct site_pass {
	bool adds, is_dry;
	const u64_vec *positions; // Or NULL.
	size_t changed, occupied;
	int failure;
};

struct jumps *jumps_read(const struct target *target)
{
	AUTO_FREE struct jumps *jumps = xcalloc(1, sizeof(*jumps));
	jumps->target = target;
	struct module_table *table = &jumps->table;
	if (!target_read(target, (uintptr_t)target->door.modules, table, sizeof(*table)) ||
	    table->count > LENGTH(table->entries) || table->retired_count > LENGTH(table->retired))
		return NULL;
	return take(&jumps);
}

static bool holds_any(const u64_vec *positions, uint64_t start, size_t size)
{
	size_t count = positions && size ? vec_count_up_to(positions, start + size - 1) : 0;
	return count && positions->items[count - 1] >= start;
}

// A site that holds neither its own code nor our jump is someone else's, and is left alone.
static bool change_site(struct site_pass *pass, const struct module *module,
			const struct plan_site *site, uint8_t *bytes)
{
	uint64_t address = module->bias + site->address;
	uint8_t jump[SITE_SIZE];
	x86_encode_jump(jump, address, (uintptr_t)module->stubs + site->stub);
	if (memcmp(bytes, pass->adds ? site->original : jump, SITE_SIZE) != 0)
		return false;
	if (holds_any(pass->positions, address + 1, SITE_SIZE - 1)) {
		pass->occupied++;
		return false;
	}
	memcpy(bytes, pass->adds ? jump : site->original, SITE_SIZE);
	pass->changed++;
	return true;
}

// A page at a time. No site spans two, so each write leaves every site whole.
static void pass_over(struct site_pass *pass, const struct target *target,
		      const struct module *module, const struct plan *plan)
{
	AUTO_FREE struct plan_site *sites = xcalloc(plan->site_count + 1, sizeof(*sites));
	if (!target_read(target, (uintptr_t)(module->plan + 1), sites,
			 plan->site_count * sizeof(*sites)))
		return;
	for (const struct plan_site *site = sites; site < sites + plan->site_count;) {
		uint8_t bytes[X86_PAGE_SIZE + SITE_SIZE] = { 0 };
		uint32_t page = site->address / X86_PAGE_SIZE * X86_PAGE_SIZE;
		bool is_mapped = target_read(target, module->bias + page, bytes, X86_PAGE_SIZE);
		bool has_changed = false;
		for (; site < sites + plan->site_count && site->address - page < X86_PAGE_SIZE;
		     site++)
			has_changed |= is_mapped && change_site(pass, module, site,
								bytes + (site->address - page));
		if (has_changed && !pass->is_dry &&
		    !target_write(target, module->bias + page, bytes, X86_PAGE_SIZE))
			pass->failure = errno;
	}
}

enum module_kind {
	WRAPPERS = 1 << 0,
	OTHERS = 1 << 1,
};

static void run_pass(struct site_pass *pass, const struct jumps *jumps, unsigned kinds)
{
	for (const struct module *module = jumps->table.entries;
	     module < jumps->table.entries + jumps->table.count; module++) {
		struct plan plan;
		if (!module->segments || !module->stubs ||
		    !target_read(jumps->target, (uintptr_t)module->plan, &plan, sizeof(plan)) ||
		    plan.site_count > MOST_SITES)
			continue;
		bool wraps = false;
		for (enum libc_call call = 0; call < CALL_COUNT; call++)
			wraps |= plan.originals[call] != 0;
		if (kinds & (wraps ? WRAPPERS : OTHERS))
			pass_over(pass, jumps->target, module, &plan);
	}
}

static size_t count_changes(const struct jumps *jumps, bool adds)
{
	struct site_pass pass = { adds, .is_dry = true };
	run_pass(&pass, jumps, WRAPPERS | OTHERS);
	return pass.changed;
}

size_t jumps_count_missing(const struct jumps *jumps)
{
	return count_changes(jumps, true);
}

size_t jumps_count_written(const struct jumps *jumps)
{
	return count_changes(jumps, false);
}

bool jumps_are_in_use(const struct jumps *jumps, const u64_vec *positions)
{
	bool is_used = false;
	for (uint32_t i = 0; i < jumps->table.retired_count; i++)
		is_used |= holds_any(positions, (uintptr_t)jumps->table.retired[i].code,
				     jumps->table.retired[i].size);
	VEC_EACH(range, &jumps->target->ranges)
		is_used |= strcmp(text_base_name(range->path), AGENT_FILE) == 0 &&
			   holds_any(positions, range->start, range->end - range->start);
	return is_used;
}

static struct error *explain(const struct jumps *jumps, const struct site_pass *pass)
{
	if (pass->failure)
		return error_hint(
			error_os(pass->failure, "cannot write to the code of process %d",
				 jumps->target->pid),
			"Boot with proc_mem.force_override=ptrace or always, or use 'perfguard run'.");
	return pass->occupied ? target_later("a thread is inside a site") : NULL;
}

// A marker without the wrappers would start units that no wait ends.
struct error *jumps_write(const struct jumps *jumps, const u64_vec *positions)
{
	struct site_pass pass = { .adds = true, .positions = positions };
	run_pass(&pass, jumps, WRAPPERS);
	if (!pass.occupied && !pass.failure)
		run_pass(&pass, jumps, OTHERS);
	return explain(jumps, &pass);
}

// A thread that is in a stub goes on from there to the instruction after the site.
struct error *jumps_remove(const struct jumps *jumps)
{
	struct site_pass pass = { .adds = false };
	run_pass(&pass, jumps, OTHERS);
	run_pass(&pass, jumps, WRAPPERS);
	return explain(jumps, &pass);
}
