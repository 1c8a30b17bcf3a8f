#include "base/file.h"
#include "base/json.h"
#include "model/profile/file.h"
#include "unit.h"

static struct profile *sample(void)
{
	struct profile *profile = NULL;
	assert_succeeds(profile_load(SAMPLE_PROFILE, &profile));
	return profile;
}

static struct error *parse_with(const char *old, const char *new)
{
	AUTO_FREE char *text = NULL;
	size_t size;
	assert_succeeds(file_read(SAMPLE_PROFILE, PROFILE_SIZE_LIMIT, &text, &size));
	const char *at = strstr(text, old);
	require(at);
	AUTO_FREE char *changed =
		xasprintf("%.*s%s%s", (int)(at - text), text, new, at + strlen(old));
	AUTO(profile_free) struct profile *profile = NULL;
	return profile_parse(changed, strlen(changed), &profile);
}

static void values_are_read_as_written(void **state)
{
	AUTO(profile_free) struct profile *profile = sample();
	assert_string_equal(profile->modules.items[0].path, "/opt/café/server");
	assert_memory_equal(profile->modules.items[0].id.bytes, "\x00\xff\x10\xab", 4);
	assert_int_equal(profile->modules.items[0].refusals[SITE_OK], 92);
	assert_int_equal(profile->guards.items[1].start.address, 0x4000);
	assert_int_equal(profile->types.items[0].timing.median_ns, 4000);
	assert_true(u64_set_has(&profile->types.items[0].functions, UINT64_C(0x100000700)));
}

static void round_trip_loses_nothing(void **state)
{
	AUTO(profile_free) struct profile *profile = sample();
	AUTO_JSON json_t *original = json_load_file(SAMPLE_PROFILE, 0, NULL);
	AUTO_FREE char *text = profile_format(profile, false);
	AUTO_JSON json_t *written = json_loads(text, 0, NULL);
	assert_true(json_equal(original, written));
}

static void rules_are_in_ticks_and_untyped_units_get_the_median(void **state)
{
	AUTO(profile_free) struct profile *profile = sample();
	struct rules rules;
	profile_to_rules(profile, 2, &rules);
	assert_int_equal(rules.type_count, 3);
	assert_int_equal(rules.classes[2].threshold_ticks, 800 * MS);
	assert_int_equal(rules.classes[3].threshold_ticks, 51 * MS);
	assert_int_equal(rules.markers[0].returns_to, 0x1042);
	assert_int_equal(rules.waits[0].frames[1].offset, 48);
	assert_true(rules.idle_calls & call_bit(CALL_epoll_wait));
}

static void index_must_name_something_in_the_profile(void **state)
{
	assert_fails_with(parse_with("\"needs\": [1]", "\"needs\": [3]"), "types[1].needs must be");
	assert_fails_with(parse_with("\"loop\": 0", "\"loop\": 1"), "types[0].loop must be");
	assert_fails_with(parse_with("1:0x500", "2:0x500"), "loops[0].returns_to must be");
}

static void bad_value_is_named_with_its_place(void **state)
{
	assert_fails_with(parse_with("25.5", "-1"), "types[1].threshold_ms must be");
	assert_fails_with(parse_with("25.5", "\"25,5\""), "types[1].threshold_ms must be");
	assert_fails_with(parse_with("epoll_wait", "exit"), "loops[0].call must be");
	assert_fails_with(parse_with("00ff10ab", "0ff"), "modules[0].id must be");
	assert_fails_with(parse_with("0:0x4000", "0:0x100004000"), "guards[1].at must be");
	assert_fails_with(parse_with("\"right\": 199", "\"right\": 201"), "held_out.right must be");
}

static void guard_may_be_listed_only_once(void **state)
{
	assert_fails_with(parse_with("0:0x4000", "0:0x3000"), "guards[1].at must be");
}

static void key_may_be_given_only_once(void **state)
{
	assert_fails_with(parse_with("\"launcher\"", "\"version\""), "line 4");
}

RUN_TESTS(TEST(values_are_read_as_written), TEST(round_trip_loses_nothing),
	  TEST(rules_are_in_ticks_and_untyped_units_get_the_median),
	  TEST(index_must_name_something_in_the_profile), TEST(bad_value_is_named_with_its_place),
	  TEST(guard_may_be_listed_only_once), TEST(key_may_be_given_only_once))
