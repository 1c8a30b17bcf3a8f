// The stubs here start at address 0, and their sites lie at 0x1000.
#include "abi/plan.h"
#include "arch/stub.h"
#include "unit.h"

#define AUTO_STUBS CLEANUP(arch_stubs_free)

static struct arch_stubs moved(const uint8_t *code, size_t size)
{
	struct arch_stubs stubs = { 0 };
	arch_emit_displaced(&stubs, &(struct arch_site){ 0x1000, code, size });
	return stubs;
}

static void assert_code(const struct arch_stubs *stubs, const uint8_t *code, size_t size)
{
	assert_int_equal(stubs->code.count, size);
	assert_memory_equal(stubs->code.items, code, size);
}

static void plain_code_is_copied_and_jumps_back(void **state)
{
	AUTO_STUBS struct arch_stubs stubs = moved(BYTES(0xb8, 1, 0, 0, 0));
	assert_code(&stubs, BYTES(0xb8, 1, 0, 0, 0, 0xe9, 0xfb, 0x0f, 0, 0)); // 10 + 0xffb = 0x1005
	require(stubs.fixups.count == 1);
	assert_int_equal(stubs.fixups.items[0].offset, 6);
	assert_int_equal(stubs.fixups.items[0].kind, FIXUP_MODULE);
}

static void moved_short_branch_keeps_its_target(void **state)
{
	AUTO_STUBS struct arch_stubs stubs = moved(BYTES(0x74, 0x10)); // je 0x1012
	assert_code(&stubs, BYTES(0x0f, 0x84, 0x0c, 0x10, 0, 0, 0xe9, 0xf7, 0x0f, 0, 0));
}

static void moved_operand_allows_for_the_immediate_after_it(void **state)
{
	// cmp byte [0x1027], 9
	AUTO_STUBS struct arch_stubs stubs = moved(BYTES(0x80, 0x3d, 0x20, 0, 0, 0, 9));
	assert_code(&stubs, BYTES(0x80, 0x3d, 0x20, 0x10, 0, 0, 9, 0xe9, 0xfb, 0x0f, 0, 0));
}

static void hook_is_called_through_its_place_in_the_table(void **state)
{
	AUTO_STUBS struct arch_stubs stubs = { 0 };
	arch_emit_hook_call(&stubs, HOOK_MARKER, 7); // The call ends at 12, and the hook is at 8.
	assert_code(&stubs,
		    BYTES(0x57, 0xbf, 7, 0, 0, 0, 0xff, 0x15, 0xfc, 0xff, 0xff, 0xff, 0x5f));
}

RUN_TESTS(TEST(plain_code_is_copied_and_jumps_back), TEST(moved_short_branch_keeps_its_target),
	  TEST(moved_operand_allows_for_the_immediate_after_it),
	  TEST(hook_is_called_through_its_place_in_the_table))
