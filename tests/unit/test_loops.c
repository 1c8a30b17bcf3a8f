#include "script.h"

#define SIX_CALLS "visit visit visit visit visit visit "
#define GET REQUEST("get( lookup )")

// The first candidate in this role whose call starts so. NULL if it won, and else why it lost.
static const char *why_lost(const struct profile *profile, const char *role, const char *call)
{
	VEC_EACH(candidate, &profile->candidates)
		if (strcmp(candidate->role, role) == 0 &&
		    strncmp(candidate->call, call, strlen(call)) == 0)
			return candidate->lost;
	fail_msg("%s was not weighed as %s", call, role);
	return NULL;
}

static void assert_lost(const struct profile *profile, const char *role, const char *call,
			const char *words)
{
	const char *reason = why_lost(profile, role, call);
	if (!reason || !strstr(reason, words))
		fail_msg("%s as %s: \"%s\" lacks \"%s\"", call, role, reason ?: "chosen", words);
}

static void assert_marker(const struct profile_marker *marker, const char *caller,
			  const char *callee)
{
	assert_string_equal(marker->caller, caller);
	assert_string_equal(marker->callees.items[0].name, callee);
}

static void polling_loop_starts_units_at_its_dispatcher_and_its_timer(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, POLLING);
	script_play(script, 40, TURN(GET "flush") TURN(GET "timer( " SIX_CALLS SIX_CALLS ")"));
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.count == 1);
	const struct profile_loop *loop = profile->loops.items;
	assert_string_equal(loop->homes.items[0].name, "loop");
	assert_true(loop->rule.starts_at_wait);
	require(loop->markers.count == 2 && loop->waits.count == 1);
	assert_marker(&loop->markers.items[0], "poller", "on_client");
	assert_marker(&loop->markers.items[1], "poller", "timer");
	assert_int_equal(loop->waits.items[0].call, CALL_epoll_wait);

	assert_null(why_lost(profile, "turn", "poller < loop"));
	assert_lost(profile, "turn", "visit < timer", "reaches no wait");
	assert_lost(profile, "marker", "flush < poller", "too brief");
	assert_lost(profile, "marker", "poller < loop", "the loop's own wait");
	assert_lost(profile, "marker", "receive < on_client", "always calls one function");
}

// The frames that were live at an attach are unknown, so their calls seem to be the loop's own.
static void request_that_was_running_at_the_attach_gives_no_marker(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "?loop( ?poller( ?on_client(");
	script_play(script, 20, "scan( " SIX_CALLS SIX_CALLS ")");
	script_play(script, 1, ") )");
	script_play(script, 40, TURN(GET));
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.count == 1);
	assert_int_equal(profile->loops.items[0].markers.count, 1);
	assert_marker(profile->loops.items[0].markers.items, "poller", "on_client");
}

static void innermost_loop_that_reads_requests_is_the_one(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( ");
	for (int connection = 0; connection < 6; connection++) {
		script_play(script, 1, "!accept:bwi on_client( ");
		script_play(script, 20, "serve( receive( !read:bwi ) parse get( lookup ) reply )");
		script_play(script, 1, ")");
	}
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.items[0].markers.count == 1);
	assert_marker(profile->loops.items[0].markers.items, "on_client", "serve");
	assert_lost(profile, "turn", "on_client < main", "a loop within it reads the requests");
}

static void login_that_began_in_a_gap_is_no_loop_around_the_requests(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( on_client( ");
	for (int connection = 0; connection < 6; connection++) {
		script_play(script, 1, "~scan( receive( !read:bwi ) receive( !read:bwi ) )");
		script_play(script, 20, "serve( receive( !read:bwi ) parse get( lookup ) reply )");
	}
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.items[0].markers.count == 1);
	assert_marker(profile->loops.items[0].markers.items, "on_client", "serve");
}

static void wait_for_a_backend_or_a_lock_is_not_idle(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( loop( ");
	script_play(
		script, 40,
		"serve( receive( !read:bwi ) parse lock( !sem_wait:bw ) backend( !read:bwio ) )");
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.items[0].waits.count == 1);
	assert_null(why_lost(profile, "idle wait", "read < receive"));
	assert_lost(profile, "idle wait", "read < backend", "does not come before");
	assert_lost(profile, "idle wait", "sem_wait < lock", "does not come before");
}

static void wait_during_start_up_lost_for_coming_before_the_loop(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( loop( start_up( !poll:bw ) ");
	script_play(script, 40, TURN(GET));
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile);
	assert_lost(profile, "idle wait", "poll < start_up", "before the loop began");
}

static void wait_too_deep_to_describe_is_not_said_to_lie_in_no_module(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, POLLING);
	script_play(script, 40, TURN(GET));
	script_play(script, 1, ")");
	script_play(script, MAX_WAIT_FRAMES + 1, "flush(");
	script_play(script, 1, "!poll:bw");
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile);
	assert_lost(profile, "idle wait", "poll < flush", "too many");
}

static void site_that_reads_the_only_request_is_not_said_to_read_none(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, POLLING "*on_signal( !read:wi ");
	script_play(script, 100, "visit");
	script_play(script, 1, ")");
	script_play(script, 40, TURN("") "timer( " SIX_CALLS ")");
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile);
	assert_lost(profile, "marker", "on_signal < loop", "it reads requests");
}

static void dispatcher_at_the_same_depth_is_not_said_to_be_deeper(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, POLLING);
	script_play(script, 40,
		    TURN("serve( " GET ") flush( *on_signal( !read:wi " SIX_CALLS ") )"));
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile);
	assert_lost(profile, "marker", "on_signal < flush", "at least as near");
}

static void thread_that_wakes_by_timeout_is_not_guarded(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, POLLING);
	script_play(script, 40, TURN(GET));
	script_switch(script, 1, 1);
	script_play(script, 1, "worker( ");
	script_play(script, 40, "take_job( !sem_timedwait:b ) flush( " SIX_CALLS ")");
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.count == 1);
	assert_null(why_lost(profile, "loop", "loop"));
	assert_lost(profile, "loop", "worker", "mostly wakes by timeout");
}

static void interpreter_follows_requests_and_has_no_marker(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( eval( ");
	for (int turn = 0; turn < 50; turn++) {
		AUTO_FREE char *calls = xasprintf(
			"receive@60( !read:bwic ) visit@%d eval@61( lock@62( !pthread_cond_wait:bw ) )",
			turn);
		script_play(script, 1, calls);
	}
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile);
	assert_int_equal(profile->loops.items[0].markers.count, 0);
	assert_int_equal(profile->loops.items[0].waits.count, 0);
	assert_true(profile->loops.items[0].rule.follows_requests);
	assert_true(profile->loops.items[0].rule.has_clients);
	assert_lost(profile, "marker", "receive < eval", "an interpreter's");
}

static void program_that_only_computes_has_no_loop(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( ");
	script_play(script, 100, "scan( visit )");
	script_play(script, 1, "!exit:e");
	assert_null(script_learn(script, NULL));
}

static size_t count_left_out(const struct profile *profile, const char *role)
{
	size_t count = 0;
	VEC_EACH(candidate, &profile->candidates)
		count += strcmp(candidate->role, role) == 0 && candidate->lost &&
			 strstr(candidate->lost, "no room");
	return count;
}

static void markers_past_the_limit_are_counted_and_listed(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, POLLING);
	for (int turn = 0; turn < 100; turn++) {
		AUTO_FREE char *calls =
			xasprintf(TURN(GET "timer@%d( " SIX_CALLS SIX_CALLS ")"), turn % 10);
		script_play(script, 1, calls);
	}
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.items[0].markers.count == MAX_LOOP_MARKERS);
	assert_marker(profile->loops.items[0].markers.items, "poller", "on_client");
	assert_int_equal(profile->left_out, 3); // Of a dispatcher and ten timers.
	assert_int_equal(count_left_out(profile, "marker"), 3);
}

static void waits_past_the_limit_are_counted_and_listed(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( loop( ");
	for (int turn = 0; turn < 200; turn++) {
		AUTO_FREE char *calls = xasprintf(
			"serve( receive@%d( !read:bwi ) get@63( " SIX_CALLS ") )", turn % 50);
		script_play(script, 1, calls);
	}
	AUTO(profile_free) struct profile *profile = script_learn(script, NULL);
	require(profile && profile->loops.items[0].waits.count == MAX_WAITS / 2);
	assert_int_equal(profile->left_out, 18);
	assert_int_equal(count_left_out(profile, "idle wait"), 18);
}

RUN_TESTS(TEST(polling_loop_starts_units_at_its_dispatcher_and_its_timer),
	  TEST(request_that_was_running_at_the_attach_gives_no_marker),
	  TEST(innermost_loop_that_reads_requests_is_the_one),
	  TEST(login_that_began_in_a_gap_is_no_loop_around_the_requests),
	  TEST(wait_for_a_backend_or_a_lock_is_not_idle),
	  TEST(wait_during_start_up_lost_for_coming_before_the_loop),
	  TEST(wait_too_deep_to_describe_is_not_said_to_lie_in_no_module),
	  TEST(site_that_reads_the_only_request_is_not_said_to_read_none),
	  TEST(dispatcher_at_the_same_depth_is_not_said_to_be_deeper),
	  TEST(thread_that_wakes_by_timeout_is_not_guarded),
	  TEST(interpreter_follows_requests_and_has_no_marker),
	  TEST(program_that_only_computes_has_no_loop),
	  TEST(markers_past_the_limit_are_counted_and_listed),
	  TEST(waits_past_the_limit_are_counted_and_listed))
