#include "counters/detect/return_rule.h"
#include "unit.h"

#include <math.h>

static const struct return_rule plain = { 6, 36, .is_plain = true };
static const struct return_rule corrected = { 6, 36, .allowance = { .per_page_fault = 1 } };

// The two examples of Das et al., "SoK: The Challenges, Pitfalls, and Perils of Using Hardware
// Performance Counters for Security": six returns in 16 instructions, and in 516.
static const struct return_interval short_chain[] = { { 1, 2 }, { 1, 2 }, { 1, 3 },
						      { 1, 3 }, { 1, 3 }, { 1, 3 } };
static const struct return_interval padded_chain[] = { { 1, 2 }, { 1, 2 },	  { 1, 253, 250 },
						       { 1, 3 }, { 1, 253, 250 }, { 1, 3 } };

struct outcome {
	struct return_window last;
	uint64_t windows[RETURN_VERDICTS];
};

static struct outcome judge_all(struct return_rule rule, const struct return_interval *intervals,
				size_t count)
{
	struct return_history history = { 0 };
	struct outcome outcome = { 0 };
	for (size_t i = 0; i < count; i++)
		outcome.last = return_rule_judge(&rule, &history, &intervals[i], outcome.windows);
	return outcome;
}

#define JUDGE(rule, intervals) judge_all(rule, intervals, LENGTH(intervals))

static void six_in_sixteen_is_flagged_by_both_rules(void **state)
{
	assert_int_equal(JUDGE(plain, short_chain).last.verdict, RETURNS_FLAGGED);
	assert_int_equal(JUDGE(plain, short_chain).last.instructions, 16);
	assert_int_equal(JUDGE(corrected, short_chain).last.verdict, RETURNS_FLAGGED);
}

static void page_faults_hide_a_chain_from_the_plain_rule_only(void **state)
{
	assert_int_equal(JUDGE(plain, padded_chain).windows[RETURNS_CLEAN], 1);
	struct return_window window = JUDGE(corrected, padded_chain).last;
	assert_int_equal(window.verdict, RETURNS_FLAGGED);
	assert_int_equal(window.counted, 516);
	assert_int_equal(window.page_faults, 500);
	assert_int_equal(window.instructions, 16);
}

static void limits_are_inclusive(void **state)
{
	assert_int_equal(JUDGE(((struct return_rule){ 6, 16 }), short_chain).last.verdict,
			 RETURNS_FLAGGED);
	assert_int_equal(JUDGE(((struct return_rule){ 6, 15 }), short_chain).last.verdict,
			 RETURNS_CLEAN);
	assert_int_equal(JUDGE(((struct return_rule){ 7, 99 }), short_chain).last.verdict,
			 RETURNS_CLEAN);
}

static void interrupts_are_allowed_for(void **state)
{
	const struct return_interval interrupted[] = { { 1, 3 }, { 1, 103, 0, 2 } };
	struct return_rule rule = { 2, 6, .allowance = { .per_interrupt = 50 } };
	assert_int_equal(JUDGE(rule, interrupted).last.verdict, RETURNS_FLAGGED);
}

static void doubt_about_the_overcount_leaves_a_window_unjudged(void **state)
{
	struct return_rule rule = { 6, 36, .allowance = { .per_page_fault = 0.9 } };
	assert_int_equal(JUDGE(rule, padded_chain).last.verdict, RETURNS_CLEAN); // 66
	rule.allowance.doubt_per_page_fault = 0.06;
	assert_int_equal(JUDGE(rule, padded_chain).last.verdict, RETURNS_UNJUDGED); // 36 to 66
}

static void unknown_page_faults_are_not_taken_for_none(void **state)
{
	const struct return_interval unknown[] = { { 1, 2, NAN }, { 1, 500, NAN } };
	struct return_rule rule = { 2, 12, .allowance = corrected.allowance };
	assert_int_equal(JUDGE(rule, unknown).last.verdict, RETURNS_UNJUDGED);
}

static void misses_that_share_a_late_sample_lie_within_its_skid(void **state)
{
	const struct return_interval late[] = { { 8, 100000 } };
	struct return_rule rule = corrected;
	assert_int_equal(JUDGE(plain, late).last.verdict, RETURNS_CLEAN);
	assert_int_equal(JUDGE(rule, late).last.verdict, RETURNS_UNJUDGED);
	rule.allowance.skid = 30;
	assert_int_equal(JUDGE(rule, late).last.verdict, RETURNS_FLAGGED);
	rule.allowance.skid = 1000;
	assert_int_equal(JUDGE(rule, late).last.verdict, RETURNS_UNJUDGED);
}

static void skid_does_not_cloud_returns_that_are_far_apart(void **state)
{
	const struct return_interval apart[] = { { 1, 500 }, { 1, 500 }, { 1, 500 } };
	struct return_rule rule = { 2, 36, .allowance = { .skid = 100 } };
	assert_int_equal(JUDGE(rule, apart).windows[RETURNS_CLEAN], 2);
}

static void windows_over_a_loss_are_unjudged_and_later_ones_are_not(void **state)
{
	const struct return_interval lossy[] = {
		{ 1, 500 }, { 3, 5000, .follows_loss = true }, { 1, 500 }, { 1, 500 }
	};
	struct outcome outcome = JUDGE(((struct return_rule){ 2, 36, .is_plain = true }), lossy);
	assert_int_equal(outcome.windows[RETURNS_UNJUDGED], 4);
	assert_int_equal(outcome.windows[RETURNS_CLEAN], 1);
}

static void dead_instruction_counter_flags_nothing_and_clears_nothing(void **state)
{
	const struct return_interval dead[] = { { 1, 0 }, { 1, 0 }, { 1, 0 } };
	assert_int_equal(JUDGE(((struct return_rule){ 2, 36 }), dead).windows[RETURNS_UNJUDGED], 2);
}

RUN_TESTS(TEST(six_in_sixteen_is_flagged_by_both_rules),
	  TEST(page_faults_hide_a_chain_from_the_plain_rule_only), TEST(limits_are_inclusive),
	  TEST(interrupts_are_allowed_for),
	  TEST(doubt_about_the_overcount_leaves_a_window_unjudged),
	  TEST(unknown_page_faults_are_not_taken_for_none),
	  TEST(misses_that_share_a_late_sample_lie_within_its_skid),
	  TEST(skid_does_not_cloud_returns_that_are_far_apart),
	  TEST(windows_over_a_loss_are_unjudged_and_later_ones_are_not),
	  TEST(dead_instruction_counter_flags_nothing_and_clears_nothing))
