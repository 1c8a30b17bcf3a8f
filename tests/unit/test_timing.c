// A tick is a nanosecond here, unless a test says otherwise.
#include "guard/learn/timing.h"
#include "unit.h"

static struct timing timing_for(uint64_t count, int64_t ns, uint64_t slow_count, int64_t slow_ns)
{
	uint64_t counts[BUCKET_COUNT] = { 0 };
	counts[bucket_of(ns)] += count;
	counts[bucket_of(slow_ns)] += slow_count;
	return timing_of(counts, 1, 10 * MS);
}

static void each_doubling_has_four_buckets(void **state)
{
	const uint64_t starts[] = { 256, 320, 384, 448, 512, 640 };
	for (unsigned i = 0; i < LENGTH(starts); i++)
		assert_int_equal(bucket_start_ticks(i), starts[i]);
}

static void bucket_ends_where_the_next_starts(void **state)
{
	for (unsigned i = 0; i < BUCKET_COUNT; i++) {
		assert_int_equal(bucket_of(bucket_start_ticks(i)), i);
		assert_int_equal(bucket_of(bucket_start_ticks(i + 1) - 1), i);
	}
	assert_int_equal(bucket_of(0), 0);
	assert_int_equal(bucket_of(UINT64_MAX), BUCKET_COUNT - 1);
}

static void ticks_become_nanoseconds(void **state)
{
	const uint64_t counts[BUCKET_COUNT] = { [4] = 1 }; // From 512 to 640 ticks.
	assert_int_equal(timing_of(counts, 2, MS).median_ns, 288);
}

static void quantiles_lie_in_their_buckets(void **state)
{
	struct timing timing = timing_for(980, 1024, 20, 8192);
	assert_int_equal(timing.samples, 1000);
	assert_in_range(timing.median_ns, 1024, 1280);
	assert_in_range(timing.p99_ns, 8192, timing.max_ns);
	assert_in_range(timing.max_ns, 8192, 10240);
}

static void quick_or_unseen_type_gets_the_floor(void **state)
{
	assert_int_equal(timing_for(1000, 4000, 0, 0).threshold_ns, 10 * MS);
	assert_int_equal(timing_for(1000, 4000, 0, 0).basis, BASIS_FLOOR);
	assert_int_equal(timing_for(0, 0, 0, 0).threshold_ns, 10 * MS);
}

static void margin_widens_when_samples_are_few(void **state)
{
	struct timing many = timing_for(10000, 50 * MS, 0, 0), few = timing_for(3, 50 * MS, 0, 0);
	assert_in_range(many.threshold_ns, many.max_ns, few.threshold_ns - 1);
	assert_int_equal(many.basis, BASIS_MEASURED);
	assert_int_equal(few.basis, BASIS_FEW);
}

static void one_hiccup_is_ignored_but_a_tail_is_not(void **state)
{
	assert_int_equal(timing_for(10000, 4000, 1, 900 * MS).threshold_ns, 10 * MS);
	assert_true(timing_for(10000, 4000, 500, 900 * MS).threshold_ns > 900 * MS);
}

static void traced_times_serve_only_for_want_of_guarded_ones(void **state)
{
	struct timing traced = timing_for(1000, 90 * MS, 0, 0),
		      guarded = timing_for(1000, 30 * MS, 0, 0);
	assert_int_equal(timing_choose(guarded, traced).threshold_ns, guarded.threshold_ns);
	struct timing chosen = timing_choose(timing_for(0, 0, 0, 0), traced);
	assert_int_equal(chosen.threshold_ns, traced.threshold_ns);
	assert_int_equal(chosen.basis, BASIS_TRACED);
}

RUN_TESTS(TEST(each_doubling_has_four_buckets), TEST(bucket_ends_where_the_next_starts),
	  TEST(ticks_become_nanoseconds), TEST(quantiles_lie_in_their_buckets),
	  TEST(quick_or_unseen_type_gets_the_floor), TEST(margin_widens_when_samples_are_few),
	  TEST(one_hiccup_is_ignored_but_a_tail_is_not),
	  TEST(traced_times_serve_only_for_want_of_guarded_ones))
