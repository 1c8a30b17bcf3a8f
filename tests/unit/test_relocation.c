// Runs random functions natively, before and after they are patched.
#include "abi/slots.h"
#include "arch/cpu.h"
#include "binary/patch/plan.h"
#include "machine.h"
#include "random_entry.h"
#include "unit.h"

#include <sys/mman.h>

enum {
	CASES = 20000,
	// The module lies between two pages, either of which may take the stubs.
	ARENA_SIZE = ARCH_PAGE_SIZE + MODULE_SIZE + ARCH_PAGE_SIZE,
};

static __thread struct slot *current_slot;

struct outcome {
	struct machine machine;
	uint8_t data[DATA_SIZE];
};

static struct outcome run_from(struct outcome state, uint8_t *module)
{
	memcpy(module + DATA_AT, state.data, DATA_SIZE);
	machine_run(&state.machine, module + ENTRY_AT);
	memcpy(state.data, module + DATA_AT, DATA_SIZE);
	return state;
}

// Does what abi/plan.h asks of an agent.
static void apply(struct patch patch, uint8_t *module, uint8_t *stubs)
{
	AUTO_FREE struct plan *plan =
		plan_build(&(struct image){ 0 }, PHASE_GUARD, 0, &(patch_vec){ &patch, 1, 1 });
	const struct plan_links links = {
		{ [HOOK_TRACE] = (uintptr_t)machine_hook, [HOOK_MARKER] = (uintptr_t)machine_hook },
		arch_thread_offset(&current_slot)
	};
	plan_link(plan, &links, (uintptr_t)module, (uintptr_t)stubs, stubs);
	uint8_t *site = module + plan_sites(plan)->address;
	arch_encode_jump(site, (uintptr_t)site, (uintptr_t)stubs + plan_sites(plan)->stub);
}

static void check_case(uint8_t *arena, unsigned number, unsigned seen[FEATURE_COUNT])
{
	uint64_t seed = (uint64_t)number << 32;
	uint8_t *module = arena + ARCH_PAGE_SIZE;
	struct random_entry entry = random_entry_write(module, &seed);
	struct patch patch = { .trace = 1 + number,
			       .marker = 1 + number % MAX_MARKERS,
			       .guard = 1 + number % MAX_GUARDS };
	enum refusal refusal = arch_find_site(&entry.function, &patch.site);
	if (refusal)
		fail_msg("case %u was refused as %s", number, refusal_name(refusal));
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		seen[feature] += entry.has[feature];

	struct outcome start;
	memcpy(start.data, module + DATA_AT, DATA_SIZE);
	for (size_t i = 0; i < LENGTH(start.machine.registers); i++)
		start.machine.registers[i] = random_next(&seed);
	struct outcome original = run_from(start, module);

	struct slot slot = { 0 };
	apply(patch, module, random_next(&seed) % 2 ? arena : module + MODULE_SIZE);
	current_slot = &slot;
	machine_hook_sum = 0;
	struct outcome patched = run_from(start, module);
	current_slot = NULL;
	if (memcmp(&original, &patched, sizeof(original)) != 0)
		fail_msg("case %u behaves differently once patched", number);

	struct votes votes = { 0 };
	votes_add(&votes, number % MAX_GUARDS);
	assert_memory_equal(&slot.votes, &votes, sizeof(votes));
	assert_int_equal(machine_hook_sum, number + number % MAX_MARKERS);
}

static void patched_function_does_its_stubs_work_and_nothing_else_changes(void **state)
{
	uint8_t *arena = mmap(NULL, ARENA_SIZE, PROT_READ | PROT_WRITE | PROT_EXEC,
			      MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	require(arena != MAP_FAILED);
	unsigned seen[FEATURE_COUNT] = { 0 };
	for (unsigned number = 0; number < CASES; number++)
		check_case(arena, number, seen);
	for (enum feature feature = 0; feature < FEATURE_COUNT; feature++)
		assert_in_range(seen[feature], CASES / 50, CASES);
	munmap(arena, ARENA_SIZE);
}

RUN_TESTS(TEST(patched_function_does_its_stubs_work_and_nothing_else_changes))
