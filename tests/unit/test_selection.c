#include "guard/enter/attach/selection.h"
#include "unit.h"

// The IDs that one round starts to trace, as digits; then a dash and those that it leaves.
static void assert_round(struct candidate *candidates, size_t count, size_t places,
			 const char *expected)
{
	struct selection selection = { { candidates, count, count } };
	struct selection_changes changes = selection_choose(&selection, places);
	char text[16] = "", *end = text;
	VEC_EACH(pid, &changes.to_trace)
		*end++ = (char)('0' + *pid);
	*end++ = '-';
	VEC_EACH(pid, &changes.to_leave)
		*end++ = (char)('0' + *pid);
	vec_free(&changes.to_trace);
	vec_free(&changes.to_leave);
	assert_string_equal(text, expected);
}

static void workers_that_all_fit_are_traced_even_while_idle(void **state)
{
	struct candidate workers[] = { { 1 }, { 2, .used_ns = 1 } };
	assert_round(workers, LENGTH(workers), 2, "21-");
}

static void free_places_go_to_the_busiest_and_never_to_the_idle(void **state)
{
	struct candidate workers[] = {
		{ 1, .used_ns = 5 }, { 2 }, { 3, .used_ns = 9 }, { 4, .used_ns = 7 }
	};
	assert_round(workers, LENGTH(workers), 2, "34-");
	struct candidate mostly_idle[] = { { 1 }, { 2, .used_ns = 1 }, { 3 } };
	assert_round(mostly_idle, LENGTH(mostly_idle), 2, "2-");
}

static void worker_that_has_just_had_its_turn_takes_no_place(void **state)
{
	struct candidate workers[] = { { 1, .is_traced = true },
				       { 2, .used_ns = 900, .active_rounds = 1 } };
	assert_round(workers, LENGTH(workers), 1, "-");
}

static void only_a_worker_that_keeps_being_far_busier_takes_a_place(void **state)
{
	struct candidate workers[] = { { 1, .is_traced = true, .used_ns = 100 },
				       { 2, .is_traced = true, .used_ns = 10 },
				       { 3, .used_ns = 300, .active_rounds = 3 },
				       { 4, .used_ns = 200, .active_rounds = 3 } };
	assert_round(workers, LENGTH(workers), 2, "3-2");
}

static void background_worker_gives_way_to_any_that_stirs(void **state)
{
	struct candidate workers[] = { { 1, .is_traced = true, .is_background = true,
					 .used_ns = 900 },
				       { 2, .used_ns = 5, .active_rounds = 1 } };
	assert_round(workers, LENGTH(workers), 1, "2-1");
}

RUN_TESTS(TEST(workers_that_all_fit_are_traced_even_while_idle),
	  TEST(free_places_go_to_the_busiest_and_never_to_the_idle),
	  TEST(worker_that_has_just_had_its_turn_takes_no_place),
	  TEST(only_a_worker_that_keeps_being_far_busier_takes_a_place),
	  TEST(background_worker_gives_way_to_any_that_stirs))
