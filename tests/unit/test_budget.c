#include "guard/watch/budget.h"
#include "unit.h"

static bool looks_at(struct budget *budget, int64_t now_ns, int64_t cpu_ns, int64_t elapsed_ms)
{
	return budget_take_look(budget, now_ns, cpu_ns, elapsed_ms * MS, 10 * MS);
}

static void endless_storm_costs_under_a_twentieth_of_a_cpu(void **state)
{
	const int64_t storm_ns = 100 * NS_PER_S;
	struct budget budget = budget_new(0);
	int64_t cpu_ns = 0;
	for (int64_t now_ns = 0; now_ns < storm_ns; now_ns += MS)
		cpu_ns += looks_at(&budget, now_ns, cpu_ns, 60000) ? MS : 0;
	assert_in_range(cpu_ns, storm_ns / 1000, storm_ns / 20);
}

static void low_budget_is_kept_for_the_worst_and_then_recovers(void **state)
{
	struct budget budget = budget_new(0);
	int64_t cpu_ns = 0;
	while (looks_at(&budget, 0, cpu_ns, 11) && cpu_ns < 10 * NS_PER_S)
		cpu_ns += MS;
	assert_in_range(cpu_ns, MS, NS_PER_S);
	assert_true(looks_at(&budget, 0, cpu_ns, 60000));
	assert_true(looks_at(&budget, 600 * NS_PER_S, cpu_ns, 11));
}

static void other_work_leaves_enough_to_look_at_a_stall(void **state)
{
	struct budget budget = budget_new(0);
	int64_t now_ns = 0;
	for (; now_ns < 100 * NS_PER_S; now_ns += MS)
		looks_at(&budget, now_ns, now_ns / 5, 10);
	assert_false(looks_at(&budget, now_ns, now_ns / 5, 10));
	assert_true(looks_at(&budget, now_ns, now_ns / 5, 50));
}

static unsigned take_all(struct rate_limit *limit, int64_t now_ns, int64_t size)
{
	unsigned taken = 0;
	while (taken < 100000 && rate_limit_take(limit, now_ns, size))
		taken++;
	return taken;
}

static void quiet_day_saves_up_no_more_than_one_burst(void **state)
{
	struct rate_limit limit = { .per_s = 1, .burst = 20 };
	assert_int_equal(take_all(&limit, 0, 12), 20);
	assert_int_equal(take_all(&limit, 86400 * NS_PER_S, 12), 20);
}

static void large_things_borrow_one_burst_which_small_ones_repay(void **state)
{
	struct rate_limit limit = { .per_s = 1, .burst = 20 };
	take_all(&limit, 0, 12);
	assert_int_equal(take_all(&limit, 0, 12000), 20);
	assert_int_equal(take_all(&limit, 20 * NS_PER_S, 12), 0);
	assert_int_equal(take_all(&limit, 25 * NS_PER_S, 12), 5);
}

static void frequent_small_things_never_crowd_out_rare_large_ones(void **state)
{
	struct rate_limit limit = { .per_s = 10.0 / 60, .burst = 10 };
	unsigned taken = 0;
	for (int64_t second = 1; second <= 3600; second++) {
		taken += rate_limit_take(&limit, second * NS_PER_S, 100);
		if (second % 20 == 0)
			assert_true(rate_limit_take(&limit, second * NS_PER_S, 200));
	}
	assert_in_range(taken + 3600 / 20, 600, 620);
}

RUN_TESTS(TEST(endless_storm_costs_under_a_twentieth_of_a_cpu),
	  TEST(low_budget_is_kept_for_the_worst_and_then_recovers),
	  TEST(other_work_leaves_enough_to_look_at_a_stall),
	  TEST(quiet_day_saves_up_no_more_than_one_burst),
	  TEST(large_things_borrow_one_burst_which_small_ones_repay),
	  TEST(frequent_small_things_never_crowd_out_rare_large_ones))
