#include "agent/patcher.h"

#include "agent/tracer.h"
#include "agent/units.h"
#include "agent/wrappers.h"

#include <fcntl.h>
#include <sys/mman.h>

// A 32-bit jump reaches 2 GiB. This leaves room for the size of the module and of its stubs.
#define REACH ((uintptr_t)1 << 30)

static uint8_t *map_anonymous(uintptr_t address, size_t size, int protection, int flags)
{
	return agent_mapped(
		SYS(mmap, address, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1));
}

static uint8_t *map_near(uintptr_t wanted, uintptr_t address, size_t size)
{
	uint8_t *memory = map_anonymous(address, size, PROT_READ | PROT_WRITE,
					address ? MAP_FIXED_NOREPLACE : 0);
	if (!memory || (uintptr_t)memory - wanted + REACH < 2 * REACH)
		return memory;
	SYS(munmap, memory, size);
	return NULL;
}

static uint8_t *find_room(uintptr_t site, size_t size)
{
	enum { STEP = 1 << 18 };
	uintptr_t base = site / STEP * STEP, span = ROUND_UP(size, STEP);
	uint8_t *memory = map_near(site, 0, size);
	// Below first, for the heap grows upwards from the executable.
	for (uintptr_t distance = span; !memory && distance < MIN(base, REACH); distance += STEP)
		memory = map_near(site, base - distance, size);
	for (uintptr_t distance = REACH - span; !memory && distance > span; distance -= STEP)
		memory = map_near(site, base + distance, size);
	return memory;
}

// Where no page may be both writable and executable, the kernel still writes for us.
static bool write_through_proc(void *to, const void *from, size_t size)
{
	long fd = SYS(openat, AT_FDCWD, "/proc/self/mem", O_WRONLY | O_CLOEXEC);
	bool written = fd >= 0 && SYS(pwrite64, fd, from, size, to) == (long)size;
	if (fd >= 0)
		SYS(close, fd);
	return written;
}

static bool make_executable(uint8_t *code, size_t size)
{
	if (SYS(mprotect, code, size, PROT_READ | PROT_EXEC) == 0)
		return true;
	uint8_t *copy = map_anonymous(0, size, PROT_READ | PROT_WRITE, 0);
	if (!copy)
		return false;
	memcpy(copy, code, size);
	bool done = map_anonymous((uintptr_t)code, size, PROT_READ | PROT_EXEC, MAP_FIXED) &&
		    write_through_proc(code, copy, size);
	SYS(munmap, copy, size);
	return done;
}

static void link_stubs(uint8_t *code, const struct plan *plan, uintptr_t bias)
{
	memcpy(code, plan_code(plan), plan->code_size);
	void **hooks = (void **)code;
	hooks[HOOK_TRACE] = tracer_hook;
	hooks[HOOK_MARKER] = units_marker_hook;
	memcpy(hooks + HOOK_FIRST_WRAPPER, wrappers, sizeof(wrappers));
	const uint32_t addends[] = {
		[FIXUP_MODULE] = bias - (uintptr_t)code,
		[FIXUP_SLOT] = x86_thread_offset(&thread.slot),
	};
	for (uint32_t i = 0; i < plan->fixup_count; i++) {
		const struct plan_fixup *fixup = &plan_fixups(plan)[i];
		uint32_t field;
		memcpy(&field, code + fixup->offset, sizeof(field));
		field += addends[fixup->kind];
		memcpy(code + fixup->offset, &field, sizeof(field));
	}
}

static uint8_t *place_stubs(const struct plan *plan, uintptr_t bias)
{
	if (!plan || !plan->site_count)
		return NULL;
	uint8_t *code = find_room(bias + plan_sites(plan)->address, plan->code_size);
	if (!code) {
		agent_count_trouble(TROUBLE_NO_ROOM);
		return NULL;
	}
	link_stubs(code, plan, bias);
	if (!make_executable(code, plan->code_size)) {
		agent_count_trouble(TROUBLE_READ_ONLY);
		SYS(munmap, code, plan->code_size);
		return NULL;
	}
	for (enum libc_call call = 0; call < CALL_COUNT; call++)
		if (plan->originals[call])
			agent.originals[call] = (libc_function *)(code + plan->originals[call]);
	return code;
}

enum treatment {
	UNPROTECT,
	PROTECT,
	REVERT, // The private copies go, and the file's own pages come back, each in one step.
};

static bool treat_code(const struct module *module, enum treatment treatment)
{
	bool done = true;
	for (size_t i = 0; i < module->segment_count; i++) {
		const Elf64_Phdr *segment = &module->segments[i];
		if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_X))
			continue;
		uintptr_t start = module->bias + segment->p_vaddr, slack = start % X86_PAGE_SIZE;
		size_t size = segment->p_memsz + slack;
		bool holds_data = segment->p_flags & PF_W;
		int protection = PROT_READ | PROT_EXEC;
		if (treatment == UNPROTECT || holds_data)
			protection |= PROT_WRITE;
		if (treatment != REVERT)
			done &= SYS(mprotect, start - slack, size, protection) == 0;
		else if (holds_data || SYS(madvise, start - slack, size, MADV_DONTNEED) < 0)
			done = false;
	}
	return done;
}

static void write_site(uint8_t *site, const uint8_t bytes[SITE_SIZE], bool is_writable)
{
	size_t offset = (uintptr_t)site % X86_PATCH_BLOCK;
	uint64_t block[2];
	memcpy(block, site - offset, sizeof(block));
	memcpy((uint8_t *)block + offset, bytes, SITE_SIZE);
	if (is_writable)
		x86_replace_block((uint64_t *)(site - offset), block);
	else if (!write_through_proc(site, bytes, SITE_SIZE))
		agent_count_trouble(TROUBLE_READ_ONLY);
}

// The sites of one plan, in order, and the stubs that they jump to.
struct site_list {
	const struct plan_site *next, *end;
	const uint8_t *stubs;
};

static struct site_list list_sites(const struct plan *plan, const uint8_t *stubs)
{
	if (!stubs)
		return (struct site_list){ 0 };
	return (struct site_list){ plan_sites(plan), plan_sites(plan) + plan->site_count, stubs };
}

static uint32_t next_address(const struct site_list *list)
{
	return list->next && list->next < list->end ? list->next->address : UINT32_MAX;
}

// What this plan wants at the site: its jump, or else the original code.
static bool take_bytes(struct site_list *list, const struct plan_site *site, const uint8_t *at,
		       uint8_t bytes[SITE_SIZE])
{
	bool has_jump = next_address(list) == site->address;
	if (has_jump)
		x86_encode_jump(bytes, (uintptr_t)at, (uintptr_t)list->stubs + list->next++->stub);
	else
		memcpy(bytes, site->original, SITE_SIZE);
	return has_jump;
}

// Not memcmp, which may use the vector registers of a function that a hook has interrupted.
static bool holds(const volatile uint8_t *site, const uint8_t bytes[SITE_SIZE])
{
	bool is_same = true;
	for (size_t i = 0; i < SITE_SIZE; i++)
		is_same &= site[i] == bytes[i];
	return is_same;
}

static void rewrite_sites(uintptr_t bias, struct site_list old, struct site_list new, bool is_live,
			  bool is_writable)
{
	while (next_address(&old) != UINT32_MAX || next_address(&new) != UINT32_MAX) {
		const struct plan_site *site =
			next_address(&old) < next_address(&new) ? old.next : new.next;
		uint8_t *at = (uint8_t *)(bias + site->address);
		uint8_t expected[SITE_SIZE], wanted[SITE_SIZE];
		bool was_patched = take_bytes(&old, site, at, expected);
		take_bytes(&new, site, at, wanted);
		if (!holds(at, expected))
			agent_count_trouble(TROUBLE_CODE_CHANGED);
		else if (was_patched || !is_live)
			write_site(at, wanted, is_writable);
	}
}

void patcher_retire(const struct module *module)
{
	if (module->stubs && module_table.retired_count < LENGTH(module_table.retired))
		module_table.retired[module_table.retired_count++] =
			(struct retired_stubs){ module->stubs, module->stubs_size };
}

void patcher_free_retired(void)
{
	for (uint32_t i = 0; i < module_table.retired_count; i++)
		SYS(munmap, module_table.retired[i].code, module_table.retired[i].size);
	module_table.retired_count = 0;
}

static void adopt(struct module *module, const struct plan *plan, uint8_t *stubs)
{
	patcher_retire(module);
	module->plan = plan;
	module->stubs = stubs;
	module->stubs_size = stubs ? plan->code_size : 0;
}

void patcher_place(struct module *module, const struct plan *plan)
{
	adopt(module, plan, place_stubs(plan, module->bias));
}

// A write through /proc is not one step, so under running threads such code can only be reverted.
// Stubs that are not adopted stay mapped, since the wrappers' originals now lead into them.
static bool revert(struct module *module, const struct plan *plan, uint8_t *stubs)
{
	if ((stubs && !agent.is_attached) || !treat_code(module, REVERT)) {
		agent_count_trouble(TROUBLE_READ_ONLY);
		return true;
	}
	adopt(module, plan, stubs);
	return !stubs;
}

bool patcher_apply(struct module *module, const struct plan *plan, bool is_live)
{
	uint8_t *stubs = place_stubs(plan, module->bias);
	if (stubs || module->stubs) {
		bool is_writable = treat_code(module, UNPROTECT);
		if (!is_writable && is_live)
			return revert(module, plan, stubs);
		rewrite_sites(module->bias, list_sites(module->plan, module->stubs),
			      list_sites(plan, stubs), is_live, is_writable);
		if (is_writable)
			treat_code(module, PROTECT);
	}
	adopt(module, plan, stubs);
	return true;
}

void patcher_forget(const struct module *module)
{
	if (module->stubs)
		SYS(munmap, module->stubs, module->stubs_size);
}
