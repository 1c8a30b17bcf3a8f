#include "guard/inspect/cause.h"
#include "unit.h"

static int64_t split_ns[CAUSE_COUNT];

// A unit of 100 ms with a threshold of 10 ms, of which nothing else is known.
static struct observations unseen(void)
{
	return (struct observations){
		.elapsed_ns = 100 * MS,
		.threshold_ns = 10 * MS,
		.run_since_before_ns = -1,
		.wait_since_before_ns = -1,
		.run_while_seen_ns = -1,
		.wait_while_seen_ns = -1,
	};
}

// Its last 90 ms were seen: it ran, was queued for a CPU, and for the rest was in another state.
static struct observations seen_to(int64_t run_ms, int64_t queue_ms, enum cause other)
{
	struct observations seen = unseen();
	seen.seen_ns[CAUSE_ON_CPU] = (run_ms + queue_ms) * MS;
	seen.seen_ns[other] += (90 - run_ms - queue_ms) * MS;
	seen.run_since_before_ns = seen.run_while_seen_ns = run_ms * MS;
	seen.wait_since_before_ns = seen.wait_while_seen_ns = queue_ms * MS;
	return seen;
}

static enum cause verdict(struct observations seen)
{
	return cause_attribute(&seen, split_ns);
}

static void no_evidence_is_unknown_and_never_zero(void **state)
{
	assert_int_equal(verdict(unseen()), CAUSE_UNKNOWN);
	for (enum cause cause = 0; cause < CAUSE_COUNT; cause++)
		assert_true(split_ns[cause] < 0);
}

static void largest_share_is_the_cause(void **state)
{
	assert_int_equal(verdict(seen_to(72, 0, CAUSE_BLOCKED)), CAUSE_ON_CPU);
	assert_int_equal(split_ns[CAUSE_ON_CPU], 80 * MS);
	assert_int_equal(split_ns[CAUSE_BLOCKED], 20 * MS);
	assert_int_equal(verdict(seen_to(18, 0, CAUSE_BLOCKED)), CAUSE_BLOCKED);
	assert_int_equal(verdict(seen_to(18, 0, CAUSE_PAGING)), CAUSE_PAGING);
}

static void unit_is_preempted_only_if_it_would_have_met_its_threshold(void **state)
{
	struct observations seen = seen_to(30, 60, CAUSE_BLOCKED);
	assert_int_equal(verdict(seen), CAUSE_ON_CPU);
	assert_int_equal(split_ns[CAUSE_PREEMPTED], 60 * MS);
	seen.threshold_ns = 45 * MS;
	assert_int_equal(verdict(seen), CAUSE_PREEMPTED);
}

static void waits_of_earlier_units_do_not_excuse_this_one(void **state)
{
	struct observations seen = seen_to(90, 0, CAUSE_BLOCKED);
	seen.wait_since_before_ns = 5000 * MS;
	assert_int_equal(verdict(seen), CAUSE_ON_CPU);
	assert_in_range(split_ns[CAUSE_PREEMPTED], 0, 10 * MS);
}

static void short_sleep_in_a_busy_pool_is_excused_only_by_an_unusual_wait(void **state)
{
	struct observations seen = seen_to(0, 0, CAUSE_BLOCKED);
	seen.threshold_ns = 92 * MS;
	seen.turns_since_before = 31;
	seen.usual_wait_ns = MS;
	seen.wait_since_before_ns = 31 * MS;
	assert_int_equal(verdict(seen), CAUSE_BLOCKED);
	assert_int_equal(split_ns[CAUSE_PREEMPTED], MS);
	seen.wait_since_before_ns = 39 * MS;
	assert_int_equal(verdict(seen), CAUSE_PREEMPTED);
}

static void unseen_unit_is_not_excused_by_the_usual_waits(void **state)
{
	struct observations seen = unseen();
	seen.turns_since_before = 201;
	seen.usual_wait_ns = MS;
	seen.wait_since_before_ns = 201 * MS;
	assert_int_equal(verdict(seen), CAUSE_UNKNOWN);
	seen.wait_since_before_ns = 295 * MS;
	assert_int_equal(verdict(seen), CAUSE_PREEMPTED);
}

static void unit_is_stopped_only_if_it_would_have_met_its_threshold(void **state)
{
	assert_int_equal(verdict(seen_to(0, 0, CAUSE_STOPPED)), CAUSE_STOPPED);
	assert_int_equal(verdict(seen_to(40, 0, CAUSE_STOPPED)), CAUSE_ON_CPU);
}

static void machine_that_stood_still_is_not_the_units_fault(void **state)
{
	struct observations seen = unseen();
	seen.overslept_ns = 95 * MS;
	assert_int_equal(verdict(seen), CAUSE_PREEMPTED);
	seen.elapsed_ns = 60000 * MS;
	seen.overslept_ns = 59900 * MS;
	assert_int_equal(verdict(seen), CAUSE_STOPPED);
	seen.overslept_ns = 30000 * MS;
	assert_int_not_equal(verdict(seen), CAUSE_STOPPED);
}

static void system_time_is_paging_only_with_faults(void **state)
{
	struct observations seen = seen_to(90, 0, CAUSE_BLOCKED);
	seen.system_ns = 80 * MS;
	assert_int_equal(verdict(seen), CAUSE_ON_CPU);
	seen.minor_faults = 100000;
	assert_int_equal(verdict(seen), CAUSE_PAGING);
}

// As in a wait for the GIL, which wakes on a timer: half of the looks found it awake.
static void thread_that_hardly_ran_was_blocked_however_often_it_was_seen_awake(void **state)
{
	struct observations seen = { 500 * MS, 50 * MS, .run_while_seen_ns = 2 * MS };
	seen.seen_ns[CAUSE_ON_CPU] = 250 * MS;
	seen.seen_ns[CAUSE_BLOCKED] = 200 * MS;
	assert_int_equal(cause_attribute(&seen, split_ns), CAUSE_BLOCKED);
	assert_in_range(split_ns[CAUSE_ON_CPU], 0, 20 * MS);
}

RUN_TESTS(TEST(thread_that_hardly_ran_was_blocked_however_often_it_was_seen_awake),
	  TEST(no_evidence_is_unknown_and_never_zero), TEST(largest_share_is_the_cause),
	  TEST(unit_is_preempted_only_if_it_would_have_met_its_threshold),
	  TEST(waits_of_earlier_units_do_not_excuse_this_one),
	  TEST(short_sleep_in_a_busy_pool_is_excused_only_by_an_unusual_wait),
	  TEST(unseen_unit_is_not_excused_by_the_usual_waits),
	  TEST(unit_is_stopped_only_if_it_would_have_met_its_threshold),
	  TEST(machine_that_stood_still_is_not_the_units_fault),
	  TEST(system_time_is_paging_only_with_faults))
