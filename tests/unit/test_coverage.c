#include "guard/watch/coverage.h"
#include "unit.h"

static enum coverage judge(int64_t seconds, uint32_t reads, uint32_t units)
{
	return coverage_judge(&(struct coverage_reading){ 0 },
			      &(struct coverage_reading){ seconds * NS_PER_S, reads, units });
}

static void brisk_traffic_with_no_unit_means_that_nothing_is_guarded(void **state)
{
	assert_int_equal(judge(1, 5000, 0), COVERAGE_UNDECIDED);
	assert_int_equal(judge(4, 5000, 0), COVERAGE_NONE);
	assert_int_equal(judge(4, 5000, 40), COVERAGE_POOR);
	assert_int_equal(judge(4, 5000, 5000), COVERAGE_GOOD);
}

static void slow_traffic_is_never_a_reason_to_learn_again(void **state)
{
	assert_int_equal(judge(60, 0, 0), COVERAGE_UNDECIDED);
	assert_int_equal(judge(600, 60, 0), COVERAGE_GOOD);
	assert_int_equal(judge(100, 100, 0), COVERAGE_POOR);
}

static void reads_that_were_taken_back_are_none(void **state)
{
	assert_int_equal(judge(600, -500, 0), COVERAGE_GOOD);
}

RUN_TESTS(TEST(brisk_traffic_with_no_unit_means_that_nothing_is_guarded),
	  TEST(slow_traffic_is_never_a_reason_to_learn_again),
	  TEST(reads_that_were_taken_back_are_none))
