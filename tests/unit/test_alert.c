#include "guard/watch/alert.h"
#include "unit.h"

#define MINUTE (60 * NS_PER_S)

static void stall(struct alert *alert, int64_t minutes, int64_t elapsed_ms, char *no_stack)
{
	struct incident incident = { .elapsed_ns = elapsed_ms * MS,
				     .threshold_ns = 10 * MS,
				     .no_stack = no_stack };
	alert_note(alert, 0, &incident, minutes * MINUTE);
}

static void short_stall_missed_twice_is_watched_for_until_it_is_explained(void **state)
{
	struct alert alert = { 0 };
	stall(&alert, 1, 12, "missed");
	assert_true(alert_is_on(&alert, MINUTE + NS_PER_S));
	assert_false(alert_is_on(&alert, 3 * MINUTE));
	stall(&alert, 10, 12, "missed");
	assert_true(alert_is_on(&alert, 600 * MINUTE));
	assert_false(alert_is_on(&alert, 1500 * MINUTE));
	stall(&alert, 600, 12, NULL);
	assert_false(alert_is_on(&alert, 602 * MINUTE));
}

static void long_stall_only_makes_it_wary_for_a_minute(void **state)
{
	struct alert alert = { 0 };
	stall(&alert, 1, 300, "missed");
	assert_false(alert_is_on(&alert, MINUTE + NS_PER_S));
	assert_true(alert_is_wary(&alert, MINUTE + NS_PER_S));
	assert_false(alert_is_wary(&alert, 3 * MINUTE));
}

RUN_TESTS(TEST(short_stall_missed_twice_is_watched_for_until_it_is_explained),
	  TEST(long_stall_only_makes_it_wary_for_a_minute))
