#include "pmu/reading.h"
#include "pmu/series.h"
#include "unit.h"

#include <math.h>

#define ESTIMATE(...) \
	estimate((struct reading[]){ __VA_ARGS__ }, LENGTH(((struct reading[]){ __VA_ARGS__ })))

static struct count estimate(const struct reading *parts, size_t part_count)
{
	struct count count = { 0 };
	reading_estimate(parts, part_count, &count);
	return count;
}

static struct count_block block_of(struct reading reading)
{
	struct count_block block = count_block_new();
	reading_estimate(&reading, 1, count_block_add(&block, "cycles", SOURCE_HARDWARE, 0));
	return block;
}

static void an_event_that_took_turns_is_scaled(void **state)
{
	struct count count = ESTIMATE({ 300, 100, 25 });
	assert_true(count.value == 1200 && count.state == COUNT_SCALED &&
		    count.running_share == 0.25);
}

static void an_event_that_never_ran_is_unknown_unless_its_thread_never_did(void **state)
{
	assert_true(isnan(ESTIMATE({ 0, 100, 0 }).value));
	assert_true(ESTIMATE({ 0, 0, 0 }).value == 0);
}

// Of 100 ms, 75 on big cores at 4 GHz and 25 on small ones at 2. perf's two rows add up to 600M.
static void each_kind_of_core_is_scaled_only_to_the_time_spent_on_it(void **state)
{
	struct reading big = { 300000000, 100 * MS, 75 * MS },
		       small = { 50000000, 100 * MS, 25 * MS };
	reading_set_time_on_cpus(&big, 75 * MS);
	reading_set_time_on_cpus(&small, 25 * MS);
	struct count count = ESTIMATE(big, small);
	assert_true(count.value == 350e6 && count.state == COUNT_WHOLE);

	small = (struct reading){ 10000000, 100 * MS, 5 * MS };
	reading_set_time_on_cpus(&small, 25 * MS);
	count = ESTIMATE(big, small);
	assert_true(count.value == 350e6 && count.state == COUNT_SCALED);
}

static void an_interval_is_scaled_by_its_own_times(void **state)
{
	// The totals scale to 2,000 and then to 1,760; the interval counted 100 in 75% of its time.
	struct count_block before = block_of((struct reading){ 1000, 100, 50 });
	struct count_block after = block_of((struct reading){ 1100, 200, 125 });
	struct count_block interval = series_interval(&before, &after);
	assert_true(interval.counts.items->value == 133);
	count_block_clear(&before);
	count_block_clear(&after);
	count_block_clear(&interval);
}

static void a_run_without_a_count_stays_out_of_the_mean(void **state)
{
	static const struct reading runs[] = {
		{ 0, 9, 0 }, { 10, 9, 9 }, { 20, 9, 9 }, { 30, 9, 9 }
	};
	struct series series = { 0 };
	for (size_t i = 0; i < LENGTH(runs); i++) {
		struct count_block run = block_of(runs[i]);
		series_add(&series, &run);
	}
	struct count_block summary = series_summarise(&series);
	const struct count *count = summary.counts.items;
	assert_true(count->value == 20 && count->deviation == 10 && count->state == COUNT_SCALED);
	count_block_clear(&summary);
	series_clear(&series);
}

RUN_TESTS(TEST(an_event_that_took_turns_is_scaled),
	  TEST(an_event_that_never_ran_is_unknown_unless_its_thread_never_did),
	  TEST(each_kind_of_core_is_scaled_only_to_the_time_spent_on_it),
	  TEST(an_interval_is_scaled_by_its_own_times),
	  TEST(a_run_without_a_count_stays_out_of_the_mean))
