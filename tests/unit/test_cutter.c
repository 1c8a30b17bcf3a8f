// abi/cutter.h, as the learner drives it.
#include "guard/learn/type/shapes.h"
#include "script.h"

#define GET REQUEST("get( lookup )")
#define SCAN REQUEST("scan")

// Cuts what `later` plays, by the loop of a plain polling server, and counts the units that ran
// both.
static size_t count_units(void (*later)(struct script *), const char *first, const char *second)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, POLLING);
	script_play(script, 40, TURN(GET));
	script_play(script, 1, "poller( !epoll_wait:bw ) ) !sem_wait:bw loop(");
	CLEANUP(loops_free) struct loops loops = loops_find(&script->traces);
	require(loops.found.count == 1 && loops.found.items[0].profile.waits.count == 2);
	later(script);
	CLEANUP(shapes_free) struct shapes shapes = shapes_cut(&script->traces, &loops);
	size_t count = 0;
	VEC_EACH(shape, &shapes.shapes) {
		bool has_first = false, has_second = false;
		VEC_EACH(path, &shape->paths) {
			uint32_t function = shapes.paths.items[*path].function;
			has_first |= function == catalog_lookup(&script->catalog, 0, first);
			has_second |= function == catalog_lookup(&script->catalog, 0, second);
		}
		count += has_first && has_second ? shape->count : 0;
	}
	return count;
}

static void play_two_requests_in_a_turn(struct script *script)
{
	script_play(script, 3, TURN(SCAN GET) TURN(""));
}

static void each_marker_starts_a_unit(void **state)
{
	assert_int_equal(count_units(play_two_requests_in_a_turn, "scan", "reply"), 3);
	assert_int_equal(count_units(play_two_requests_in_a_turn, "scan", "get"), 0);
}

#define NESTED(outcome) "poller( !epoll_wait:" outcome " *on_client( flush ) )"

static void play_dialog(struct script *script)
{
	script_play(script, 1, TURN(REQUEST("scan " NESTED("bw") " visit")) TURN(""));
}

static void play_wait_for_child(struct script *script)
{
	script_play(script, 1, TURN(REQUEST("scan | " NESTED("bwp") " visit")) TURN(""));
}

static void play_pipe_of_earlier_unit(struct script *script)
{
	script_play(script, 1, TURN(REQUEST("|")));
	script_play(script, 1, TURN(REQUEST("scan " NESTED("bwp") " visit")) TURN(""));
}

static void nested_loop_is_part_of_a_unit_only_if_it_waits_for_that_units_pipe(void **state)
{
	assert_int_equal(count_units(play_wait_for_child, "scan", "visit"), 1);
	assert_int_equal(count_units(play_dialog, "scan", "visit"), 0);
	assert_int_equal(count_units(play_pipe_of_earlier_unit, "scan", "visit"), 0);
}

#define UNBLOCKED_SCAN "poller( !epoll_wait:w " SCAN ") poller( !epoll_wait:w )"

static void play_new_process(struct script *script)
{
	script_switch(script, 1, 2);
	script_play(script, 1, POLLING UNBLOCKED_SCAN);
}

static void play_new_process_after_other_wait(struct script *script)
{
	script_switch(script, 1, 2);
	script_play(script, 1, "main( !sem_wait:bw loop( " UNBLOCKED_SCAN);
}

static void play_new_thread(struct script *script)
{
	script_switch(script, 1, 1);
	script_play(script, 1, POLLING UNBLOCKED_SCAN);
}

static void loop_starts_for_a_whole_process_at_its_own_first_blocking_wait(void **state)
{
	assert_int_equal(count_units(play_new_thread, "scan", "scan"), 1);
	assert_int_equal(count_units(play_new_process, "scan", "scan"), 0);
	assert_int_equal(count_units(play_new_process_after_other_wait, "scan", "scan"), 0);
}

static void play_process_exit(struct script *script)
{
	script_play(script, 1, TURN(REQUEST("scan !exit:e")));
}

static void play_thread_exit(struct script *script)
{
	script_play(script, 1, TURN(REQUEST("scan !__call_tls_dtors:e")));
}

static void exit_of_a_thread_ends_its_unit_and_that_of_a_process_is_shut_down(void **state)
{
	assert_int_equal(count_units(play_thread_exit, "scan", "scan"), 1);
	assert_int_equal(count_units(play_process_exit, "scan", "scan"), 0);
}

static void recursion_of_a_function_named_by_hand_is_one_unit(void **state)
{
	AUTO(script_free) struct script *script = script_new();
	script_play(script, 1, "main( ");
	script_play(script, 7, "serve( parse serve( visit ) reply ) !poll:bw flush");
	CLEANUP(loops_free) struct loops loops = loops_by_hand(&script->traces, "serve");
	CLEANUP(shapes_free) struct shapes shapes = shapes_cut(&script->traces, &loops);
	require(shapes.shapes.count == 1);
	assert_int_equal(shapes.shapes.items[0].count, 7);
	assert_int_equal(shapes.shapes.items[0].calls, 7 * 5); // Not flush, which follows a wait.
}

RUN_TESTS(TEST(each_marker_starts_a_unit),
	  TEST(nested_loop_is_part_of_a_unit_only_if_it_waits_for_that_units_pipe),
	  TEST(loop_starts_for_a_whole_process_at_its_own_first_blocking_wait),
	  TEST(exit_of_a_thread_ends_its_unit_and_that_of_a_process_is_shut_down),
	  TEST(recursion_of_a_function_named_by_hand_is_one_unit))
