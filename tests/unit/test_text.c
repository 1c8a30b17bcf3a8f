#include "base/text.h"
#include "unit.h"

static void assert_printed_as(const char *text, const char *expected)
{
	AUTO_FREE char *printable = text_printable(text);
	assert_string_equal(printable, expected);
}

static void valid_text_is_kept(void **state)
{
	assert_printed_as("", "");
	assert_printed_as("café € 😀", "café € 😀");
}

static void what_could_steer_a_terminal_is_escaped(void **state)
{
	assert_printed_as("\x1b[2J\n\x7f", "\\x1b[2J\\x0a\\x7f");
	assert_printed_as("\xc2\x9b", "\\xc2\\x9b");
	const char right_to_left[] = { '\xe2', '\x80', '\xae', 0 };
	assert_printed_as(right_to_left, "\\xe2\\x80\\xae");
}

static void invalid_utf8_is_escaped(void **state)
{
	assert_printed_as("\xff\x80", "\\xff\\x80");
	assert_printed_as("\xe2\x82", "\\xe2\\x82");		       // Cut short.
	assert_printed_as("\xc0\xaf", "\\xc0\\xaf");		       // Overlong.
	assert_printed_as("\xed\xa0\x80", "\\xed\\xa0\\x80");	       // A surrogate.
	assert_printed_as("\xf4\x90\x80\x80", "\\xf4\\x90\\x80\\x80"); // Past Unicode's end.
}

static void duration_takes_the_unit_that_it_rounds_to(void **state)
{
	assert_string_equal(DURATION(0), "0 ns");
	assert_string_equal(DURATION(4200), "4.2 us");
	assert_string_equal(DURATION(9960), "10 us");
	assert_string_equal(DURATION(275e6), "275 ms");
	assert_string_equal(DURATION(999.6e6), "1.0 s");
	assert_string_equal(DURATION(7200e9), "7200 s");
}

static void count_is_grouped_in_thousands(void **state)
{
	assert_string_equal(COUNT(999), "999");
	assert_string_equal(COUNT(1000), "1,000");
	assert_string_equal(COUNT(UINT64_MAX), "18,446,744,073,709,551,615");
}

static void time_is_rfc_3339_in_utc(void **state)
{
	assert_string_equal(text_time((86400 + 3661) * NS_PER_S + 5999).text,
			    "1970-01-02T01:01:01.000005Z");
}

static void base_name_follows_the_last_slash(void **state)
{
	assert_string_equal(text_base_name("/usr/bin/env"), "env");
	assert_string_equal(text_base_name("env"), "env");
}

RUN_TESTS(TEST(valid_text_is_kept), TEST(what_could_steer_a_terminal_is_escaped),
	  TEST(invalid_utf8_is_escaped), TEST(duration_takes_the_unit_that_it_rounds_to),
	  TEST(count_is_grouped_in_thousands), TEST(time_is_rfc_3339_in_utc),
	  TEST(base_name_follows_the_last_slash))
