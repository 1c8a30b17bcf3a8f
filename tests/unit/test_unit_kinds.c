#include "guard/learn/unit_kinds.h"
#include "unit.h"

enum { OWN = 10, FAMILY = 20, SLICES = 24, LOWEST_MS = 50 };

static void add(struct unit_kinds *kinds, uint64_t own, uint32_t slice, int64_t ms, uint32_t weight)
{
	unit_kinds_add(kinds, (struct request_kind){ own, FAMILY }, slice, ms * MS, weight);
}

// 0 if the kind is not in the profile.
static int64_t threshold_ms(const struct unit_kinds *kinds, uint64_t hash, bool is_healthy)
{
	AUTO_VEC kind_vec all = unit_kinds_conclude(kinds, LOWEST_MS * MS, is_healthy);
	const struct profile_kind *kind = profile_find_kind(&all, hash);
	return kind ? kind->threshold_ns / MS : 0;
}

static void a_stall_or_a_warm_up_in_training_loosens_nothing(void **state)
{
	CLEANUP(unit_kinds_free) struct unit_kinds kinds = { 0 };
	for (uint32_t slice = 0; slice < SLICES; slice++) {
		add(&kinds, OWN, slice, slice < SLICES / 3 ? 90 : 1, 100);
		if (slice == SLICES - 2)
			add(&kinds, OWN, slice, 900, 1);
	}
	assert_int_equal(threshold_ms(&kinds, OWN, false), LOWEST_MS);
	assert_int_equal(threshold_ms(&kinds, OWN, true), LOWEST_MS);
}

// The later 12 count, so the margin is 2 + 6 / sqrt(12), or 3.7. A bucket is a fifth wide.
static void a_kind_that_is_always_slow_gets_a_margin_over_that(void **state)
{
	CLEANUP(unit_kinds_free) struct unit_kinds kinds = { 0 };
	for (uint32_t slice = 0; slice < SLICES; slice++)
		add(&kinds, OWN, slice, 350, 1);
	assert_in_range(threshold_ms(&kinds, OWN, false), 1250, 1600);
}

static void a_slow_request_that_came_once_is_normal_only_if_the_user_sent_it(void **state)
{
	CLEANUP(unit_kinds_free) struct unit_kinds kinds = { 0 };
	add(&kinds, OWN, 3, 350, 1);
	assert_int_equal(threshold_ms(&kinds, OWN, false), 0);
	assert_in_range(threshold_ms(&kinds, OWN, true), 2400, 3400);
}

static void a_slow_request_now_and_then_among_quick_ones_is_normal_if_the_user_sent_it(void **state)
{
	CLEANUP(unit_kinds_free) struct unit_kinds kinds = { 0 };
	for (uint32_t slice = 0; slice < SLICES; slice++) {
		add(&kinds, OWN, slice, 1, 10);
		if (slice % 4 == 3)
			add(&kinds, OWN, slice, 300, 1);
	}
	assert_int_equal(threshold_ms(&kinds, OWN, false), LOWEST_MS);
	assert_in_range(threshold_ms(&kinds, OWN, true), 600, 900);
}

static void shapes_that_each_come_once_are_judged_by_their_family(void **state)
{
	CLEANUP(unit_kinds_free) struct unit_kinds kinds = { 0 };
	for (uint32_t slice = 0; slice < SLICES; slice++)
		add(&kinds, 100 + slice, slice, 350, 1);
	assert_int_equal(threshold_ms(&kinds, 100, false), 0);
	assert_in_range(threshold_ms(&kinds, FAMILY, false), 1250, 1600);
}

static void endless_quick_shapes_leave_room_for_a_slow_one(void **state)
{
	CLEANUP(unit_kinds_free) struct unit_kinds kinds = { 0 };
	for (uint32_t i = 0; i < 10 * MOST_REQUEST_KINDS; i++)
		add(&kinds, 100 + i, 0, 1, 1);
	for (uint32_t slice = 1; slice < SLICES; slice++)
		add(&kinds, OWN, slice, 350, 1);
	assert_in_range(threshold_ms(&kinds, OWN, false), 1250, 1600);
}

RUN_TESTS(TEST(a_stall_or_a_warm_up_in_training_loosens_nothing),
	  TEST(a_kind_that_is_always_slow_gets_a_margin_over_that),
	  TEST(a_slow_request_that_came_once_is_normal_only_if_the_user_sent_it),
	  TEST(a_slow_request_now_and_then_among_quick_ones_is_normal_if_the_user_sent_it),
	  TEST(shapes_that_each_come_once_are_judged_by_their_family),
	  TEST(endless_quick_shapes_leave_room_for_a_slow_one))
