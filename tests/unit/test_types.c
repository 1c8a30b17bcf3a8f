#include "script.h"

#define GET TURN(REQUEST("*get( lookup )"))
#define SET TURN(REQUEST("*set( lookup insert )"))

static struct script *serve_gets_and_sets(void)
{
	struct script *script = script_new();
	script_play(script, 1, POLLING);
	script_play(script, 100, GET GET GET SET SET);
	return script;
}

static struct profile *learn(struct script *script)
{
	script_play(script, 1, TURN(""));
	struct profile *profile = script_learn(script, NULL);
	require(profile);
	return profile;
}

static void assert_type(const struct profile *profile, size_t index, const char *name,
			uint64_t units)
{
	require(index < profile->types.count);
	assert_string_equal(profile->types.items[index].name, name);
	assert_int_equal(profile->types.items[index].timing.samples, units);
}

static void each_kind_of_request_is_a_type_named_after_its_handler(void **state)
{
	AUTO(script_free) struct script *script = serve_gets_and_sets();
	AUTO(profile_free) struct profile *profile = learn(script);
	assert_int_equal(profile->types.count, 2);
	assert_type(profile, 0, "get", 300);
	assert_type(profile, 1, "set", 200);
	assert_in_range(profile->held_out.units, 75, 125); // One in five of 500.
	assert_int_equal(profile->held_out.right, profile->held_out.units);
}

static void rare_variation_stays_in_its_type(void **state)
{
	AUTO(script_free) struct script *script = serve_gets_and_sets();
	script_play(script, 5, TURN(REQUEST("*set( lookup insert( grow ) )")));
	AUTO(profile_free) struct profile *profile = learn(script);
	assert_int_equal(profile->types.count, 2);
	assert_type(profile, 1, "set", 205);
}

static void variation_that_does_far_more_is_a_type_that_needs_both_keys(void **state)
{
	AUTO(script_free) struct script *script = serve_gets_and_sets();
	script_play(
		script, 5,
		TURN(REQUEST(
			"*set( lookup insert( grow( lock backend flush scan( visit visit visit visit visit visit ) ) ) )")));
	AUTO(profile_free) struct profile *profile = learn(script);
	assert_type(profile, 2, "grow", 5);
	assert_int_equal(profile->types.items[2].ballot.needs.words[0], 0x6);  // set and grow.
	assert_int_equal(profile->types.items[2].ballot.vetoes.words[0], 0x1); // get.
}

// Its guard would run in the other loop's units too.
static void function_that_another_loop_calls_often_is_no_key(void **state)
{
	AUTO(script_free) struct script *script = serve_gets_and_sets();
	script_switch(script, 1, 1);
	script_play(script, 1, "worker( ");
	script_play(script, 200, "take_job( !read:bwi ) scan( set set set set set set set set )");
	script_switch(script, 0, 1);
	AUTO(profile_free) struct profile *profile = learn(script);
	assert_int_equal(profile->loops.count, 2);
	assert_type(profile, 1, "insert", 200);
}

// Each of these has a shape like no other, so types that were made without it cannot know it.
static void held_out_units_of_kinds_that_typing_never_saw_count_against_it(void **state)
{
	AUTO(script_free) struct script *script = serve_gets_and_sets();
	static const char *const names[] = { "scan", "visit", "lock",  "backend", "worker",
					     "eval", "grow",  "flush", "timer",	  "serve" };
	for (size_t i = 0; i < LENGTH(names) * LENGTH(names); i++) {
		AUTO_FREE char *calls =
			xasprintf(TURN(REQUEST("%s( %s( main loop take_job ) )")),
				  names[i / LENGTH(names)], names[i % LENGTH(names)]);
		script_play(script, 1, calls);
	}
	AUTO(profile_free) struct profile *profile = learn(script);
	assert_in_range(profile->held_out.untyped, 10, 30); // One in five of 100.
	assert_int_equal(profile->held_out.right,
			 profile->held_out.units - profile->held_out.untyped);
}

RUN_TESTS(TEST(each_kind_of_request_is_a_type_named_after_its_handler),
	  TEST(rare_variation_stays_in_its_type),
	  TEST(variation_that_does_far_more_is_a_type_that_needs_both_keys),
	  TEST(function_that_another_loop_calls_often_is_no_key),
	  TEST(held_out_units_of_kinds_that_typing_never_saw_count_against_it))
