#include "arch/code.h"
#include "unit.h"

static struct arch_site site;

// The last `spare` bytes lie between the function and the next.
static enum refusal judge_at(uint64_t address, size_t spare, const uint8_t *code, size_t size)
{
	return arch_find_site(&(struct arch_function){ code, address, size - spare, size }, &site);
}

static enum refusal judge(const uint8_t *code, size_t size)
{
	return judge_at(0x1000, 0, code, size);
}

static void site_takes_whole_instructions(void **state)
{
	// push rbp; mov rbp, rsp; sub rsp, 16; ret
	assert_int_equal(judge(BYTES(0x55, 0x48, 0x89, 0xe5, 0x48, 0x83, 0xec, 0x10, 0xc3)),
			 SITE_OK);
	assert_int_equal(site.address, 0x1000);
	assert_int_equal(site.size, 8);
}

static void endbr64_stays_in_place(void **state)
{
	assert_int_equal(judge(BYTES(0xf3, 0x0f, 0x1e, 0xfa, 0xb8, 1, 0, 0, 0, 0xc3)), SITE_OK);
	assert_int_equal(site.address, 0x1004);
	assert_int_equal(site.size, 5);
}

static void short_function_needs_padding(void **state)
{
	// xor eax, eax; ret; and then nop and int3, or other code, or too little
	assert_int_equal(judge_at(0x1000, 2, BYTES(0x31, 0xc0, 0xc3, 0x90, 0xcc)), SITE_OK);
	assert_int_equal(site.size, 3);
	assert_int_equal(judge_at(0x1000, 2, BYTES(0x31, 0xc0, 0xc3, 0x90, 0x55)),
			 REFUSED_TOO_SHORT);
	assert_int_equal(judge_at(0x1000, 1, BYTES(0x31, 0xc0, 0xc3, 0x90)), REFUSED_TOO_SHORT);
}

static void short_function_that_runs_on_is_refused(void **state)
{
	assert_int_equal(judge_at(0x1000, 3, BYTES(0x31, 0xc0, 0x90, 0x90, 0x90)),
			 REFUSED_TOO_SHORT);
}

static void invalid_or_cut_instruction_is_undecodable(void **state)
{
	assert_int_equal(judge(BYTES(0x06, 0x90, 0x90, 0x90, 0x90)), REFUSED_UNDECODABLE);
	assert_int_equal(judge(BYTES(0x90, 0x90, 0xb8, 1, 0)), REFUSED_UNDECODABLE);
}

static void instruction_that_works_only_in_place_is_unmovable(void **state)
{
	static const uint8_t entries[][8] = {
		{ 0xe3, 0x10 },			  // jrcxz
		{ 0xe2, 0x10 },			  // loop
		{ 0xc7, 0xf8, 0x10, 0, 0, 0 },	  // xbegin
		{ 0x0f, 0x05 },			  // syscall
		{ 0xcc },			  // int3
		{ 0x0f, 0x0b },			  // ud2
		{ 0xff, 0xd0 },			  // call rax, which would return into the jump
		{ 0x50, 0x50, 0x50, 0xff, 0xd4 }, // call rsp, which a pushed address would change
		{ 0x67, 0x8b, 0x05, 0, 0, 0, 0 }, // mov eax, [eip]
		{ 0xff, 0x1d, 0, 0, 0, 0 },	  // call far [rip]
		{ 0x64, 0xff, 0x15, 0, 0, 0, 0 }, // call fs:[rip]
		{ 0x67, 0xff, 0x15, 0, 0, 0, 0 }, // call [eip]
	};
	for (size_t i = 0; i < LENGTH(entries); i++)
		if (judge(entries[i], sizeof(entries[i])) != REFUSED_UNMOVABLE)
			fail_msg("entry %zu was not refused as unmovable", i);
}

static void function_that_takes_flags_is_refused(void **state)
{
	// mov eax, 1; adc eax, eax
	assert_int_equal(judge(BYTES(0xb8, 1, 0, 0, 0, 0x11, 0xc0, 0xc3)), REFUSED_READS_FLAGS);
	// inc eax, which leaves the carry as it was; jc
	assert_int_equal(judge(BYTES(0xff, 0xc0, 0x72, 0x10, 0x90, 0xc3)), REFUSED_READS_FLAGS);
	// test edi, edi; je
	assert_int_equal(judge(BYTES(0x85, 0xff, 0x74, 0x10, 0x90, 0xc3)), SITE_OK);
}

static void jump_may_not_straddle_a_block(void **state)
{
	assert_int_equal(judge_at(0x100b, 0, BYTES(0xb8, 1, 0, 0, 0, 0xc3)), SITE_OK);
	assert_int_equal(judge_at(0x100c, 0, BYTES(0xb8, 1, 0, 0, 0, 0xc3)), REFUSED_UNALIGNED);
}

static void exits_are_the_jumps_that_leave(void **state)
{
	// je 0x1007; call 0x1107; jmp 0x1019; jmp rax
	const uint8_t code[] = { 0x74, 0x05, 0xe8, 0, 1, 0, 0, 0xeb, 0x10, 0xff, 0xe0 };
	AUTO_VEC arch_instruction_vec steps = { 0 };
	assert_true(arch_decode_function(&(struct arch_function){ code, 0x1000, 11 }, &steps));
	require(steps.count == 4);
	assert_int_equal(steps.items[0].kind, ARCH_PLAIN);
	assert_int_equal(steps.items[1].kind, ARCH_CALL);
	assert_int_equal(steps.items[2].kind, ARCH_JUMP);
	assert_int_equal(steps.items[2].target, 0x1019);
	assert_int_equal(steps.items[3].kind, ARCH_JUMP);
	assert_int_equal(steps.items[3].target, 0);
	assert_false(arch_decode_function(&(struct arch_function){ code, 0x1000, 10 }, &steps));
}

RUN_TESTS(TEST(site_takes_whole_instructions), TEST(endbr64_stays_in_place),
	  TEST(short_function_needs_padding), TEST(short_function_that_runs_on_is_refused),
	  TEST(invalid_or_cut_instruction_is_undecodable),
	  TEST(instruction_that_works_only_in_place_is_unmovable),
	  TEST(function_that_takes_flags_is_refused), TEST(jump_may_not_straddle_a_block),
	  TEST(exits_are_the_jumps_that_leave))
