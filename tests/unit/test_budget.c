#include "guard/watch/budget.h"
#include "unit.h"

static bool allows_slight_overrun(const struct budget *budget)
{
	return budget_allows_look(budget, 11 * MS, 10 * MS);
}

static bool allows_hang(const struct budget *budget)
{
	return budget_allows_look(budget, 60 * NS_PER_S, 10 * MS);
}

static void endless_storm_costs_under_a_twentieth_of_a_cpu(void **state)
{
	const int64_t storm_ns = 100 * NS_PER_S;
	struct budget budget;
	int64_t cpu_ns = 0;
	budget_init(&budget, 0, 0);
	for (int64_t now_ns = 0; now_ns < storm_ns; now_ns += MS) {
		budget_update(&budget, now_ns, cpu_ns);
		cpu_ns += allows_hang(&budget) ? MS : 0;
	}
	assert_in_range(cpu_ns, storm_ns / 1000, storm_ns / 20);
}

static void low_budget_is_kept_for_the_worst_and_then_recovers(void **state)
{
	struct budget budget;
	int64_t cpu_ns = 0;
	budget_init(&budget, 0, 0);
	assert_true(allows_slight_overrun(&budget));
	while (allows_slight_overrun(&budget) && cpu_ns < 10 * NS_PER_S)
		budget_update(&budget, 0, cpu_ns += MS);
	assert_false(allows_slight_overrun(&budget));
	assert_true(allows_hang(&budget));
	budget_update(&budget, 600 * NS_PER_S, cpu_ns);
	assert_true(allows_slight_overrun(&budget));
}

static unsigned take_all(struct budget *budget)
{
	unsigned taken = 0;
	while (taken < 100000 && budget_take_incident(budget))
		taken++;
	return taken;
}

static void quiet_day_saves_up_no_more_than_one_burst(void **state)
{
	struct budget budget;
	budget_init(&budget, 0, 0);
	unsigned burst = take_all(&budget);
	assert_in_range(burst, 1, 10000);
	budget_update(&budget, 86400 * NS_PER_S, 0);
	assert_int_equal(take_all(&budget), burst);
}

RUN_TESTS(TEST(endless_storm_costs_under_a_twentieth_of_a_cpu),
	  TEST(low_budget_is_kept_for_the_worst_and_then_recovers),
	  TEST(quiet_day_saves_up_no_more_than_one_burst))
