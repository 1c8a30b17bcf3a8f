#include "base/time_range.h"
#include "unit.h"

// 2001-09-09T01:46:40Z
#define BILLION_S (INT64_C(1000000000) * NS_PER_S)

static struct time_range parsed(const char *text)
{
	struct time_range range;
	assert_true(time_range_parse(text, BILLION_S, &range));
	return range;
}

static void a_time_means_the_same_in_every_spelling(void **state)
{
	const char *spellings[] = { "2001-09-09T01:46:40Z",	 "2001-09-09t01:46:40z",
				    "2001-09-09 01:46:40",	 "2001-09-09 01:46:40 UTC",
				    "2001-09-09T07:16:40+05:30", "2001-09-08 17:46:40 -0800",
				    "2001-09-09T02:46:40+01",	 "now" };
	for (size_t i = 0; i < LENGTH(spellings); i++) {
		assert_int_equal(parsed(spellings[i]).first_ns, BILLION_S);
		assert_int_equal(parsed(spellings[i]).last_ns, BILLION_S);
	}
	assert_int_equal(parsed("2001-09-09T01:46").first_ns, BILLION_S - 40 * NS_PER_S);
	assert_int_equal(parsed("2001-09-09T01:46:40.0250000019Z").first_ns, BILLION_S + 25000001);
}

static void a_date_is_its_whole_day(void **state)
{
	assert_int_equal(parsed("1970-01-02").first_ns, 86400 * NS_PER_S);
	assert_int_equal(parsed("1970-01-02").last_ns, 172800 * NS_PER_S - 1);
}

static void a_span_counts_back_from_now(void **state)
{
	assert_int_equal(parsed("15m").first_ns, BILLION_S - 900 * NS_PER_S);
	assert_int_equal(parsed("-15min").first_ns, BILLION_S - 900 * NS_PER_S);
	assert_int_equal(parsed("1h30m").first_ns, BILLION_S - 5400 * NS_PER_S);
	assert_int_equal(parsed("1.5 hours ago").first_ns, BILLION_S - 5400 * NS_PER_S);
	assert_int_equal(parsed("1w 1d").first_ns, BILLION_S - 691200 * NS_PER_S);
}

static void far_times_stay_in_order(void **state)
{
	assert_true(parsed("9999-12-31").last_ns > BILLION_S);
	assert_true(parsed("0001-01-01").first_ns < 0);
	assert_true(parsed("99999999999999999999999w").first_ns < 0);
}

static void what_could_mean_several_things_is_refused(void **state)
{
	const char *texts[] = { "",
				"15",
				"1M",
				"5ms",
				"2months",
				"1e3s",
				"0x10s",
				"ago",
				"01/02/2003",
				"2001-02-29",
				"2001-00-10",
				"2001-03-00",
				"2001-09-09T",
				"2001-09-09T24:00",
				"2001-09-09T01:46 CET",
				"2001-09-09T01:46+1" };
	for (size_t i = 0; i < LENGTH(texts); i++)
		assert_false(time_range_parse(texts[i], BILLION_S, &(struct time_range){ 0 }));
}

RUN_TESTS(TEST(a_time_means_the_same_in_every_spelling), TEST(a_date_is_its_whole_day),
	  TEST(a_span_counts_back_from_now), TEST(far_times_stay_in_order),
	  TEST(what_could_mean_several_things_is_refused))
