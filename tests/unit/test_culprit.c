#include "guard/inspect/culprit.h"
#include "unit.h"

enum { MOST_FRAMES = 16 };

struct row {
	int32_t parent;
	int64_t self_ms;
	struct frame_facts facts;
	uint8_t visits;
};

struct choice {
	int32_t leaf, culprit;
	bool new_path;
};

static struct choice choose(enum cause cause, const struct row *rows, size_t count)
{
	AUTO(incident_free) struct incident *incident = incident_new();
	struct frame_facts facts[MOST_FRAMES] = { 0 };
	incident->cause = cause;
	for (size_t i = 0; i < count; i++) {
		vec_push(&incident->tree.frames,
			 { .parent = rows[i].parent,
			   .module = rows[i].facts.is_library + rows[i].facts.is_system,
			   .self_ns = rows[i].self_ms * MS,
			   .visits = rows[i].visits });
		facts[i] = rows[i].facts;
	}
	culprit_choose(incident, facts);
	return (struct choice){ incident->leaf, incident->culprit, incident->new_path };
}

static void no_stack_has_no_culprit(void **state)
{
	assert_int_equal(choose(CAUSE_ON_CPU, NULL, 0).culprit, NO_FRAME);
}

static void deepest_frame_with_most_of_the_time_is_blamed(void **state)
{
	const struct row rows[] = { { NO_FRAME }, { 0, 5 }, { 1, 10 }, { 1, 85 } };
	struct choice choice = choose(CAUSE_ON_CPU, rows, LENGTH(rows));
	assert_int_equal(choice.leaf, 3);
	assert_int_equal(choice.culprit, 3);
}

static void time_spread_among_callees_is_their_callers(void **state)
{
	const struct row rows[] = { { NO_FRAME }, { 0 }, { 1, 30 }, { 1, 40 }, { 1, 30 } };
	struct choice choice = choose(CAUSE_ON_CPU, rows, LENGTH(rows));
	assert_int_equal(choice.leaf, 3);
	assert_int_equal(choice.culprit, 1);
}

// A sort whose first 57% reads its rows, one call each, through a wrapper that adds 1%.
static void function_called_over_and_over_passes_the_blame_to_the_loop(void **state)
{
	struct row rows[] = {
		{ NO_FRAME, 14 }, { 0, 29 }, { 1, 1, .visits = 1 }, { 2, 56, .visits = 2 }
	};
	assert_int_equal(choose(CAUSE_ON_CPU, rows, LENGTH(rows)).culprit, 1);
	rows[3].visits = 1;
	assert_int_equal(choose(CAUSE_ON_CPU, rows, LENGTH(rows)).culprit, 3);
}

static void system_library_passes_the_blame_to_its_caller(void **state)
{
	const struct frame_facts libc = { .is_system = true, .is_library = true };
	const struct row rows[] = { { NO_FRAME }, { 0 }, { 1, 0, libc }, { 2, 100, libc } };
	struct choice choice = choose(CAUSE_ON_CPU, rows, LENGTH(rows));
	assert_int_equal(choice.leaf, 3);
	assert_int_equal(choice.culprit, 1);
}

static void blocked_unit_blames_the_code_that_asked_to_wait(void **state)
{
	const struct row rows[] = {
		{ NO_FRAME, 0, { .is_home = true } },
		{ 0 },
		{ 1 },
		{ 2, 0, { .is_waiting_code = true } },
		{ 3, 100, { .is_system = true, .is_library = true } },
	};
	assert_int_equal(choose(CAUSE_BLOCKED, rows, LENGTH(rows)).culprit, 2);
	assert_int_equal(choose(CAUSE_ON_CPU, rows, LENGTH(rows)).culprit, 3);
}

static void path_is_new_only_below_the_loop(void **state)
{
	struct row rows[] = { { NO_FRAME, 0, { .is_new = true } },
			      { 0, 0, { .is_home = true } },
			      { 1 },
			      { 2, 100 } };
	assert_false(choose(CAUSE_ON_CPU, rows, LENGTH(rows)).new_path);
	rows[2].facts.is_new = true;
	assert_true(choose(CAUSE_ON_CPU, rows, LENGTH(rows)).new_path);
}

// Each letter is a frame's origin, from the root down. The last has all of the time.
static int32_t script_culprit(const char *origins)
{
	struct row rows[MOST_FRAMES] = { 0 };
	size_t count = strlen(origins);
	for (size_t i = 0; i < count; i++)
		rows[i] = (struct row){ (int32_t)i - 1,
					i + 1 == count,
					{ .origin = (enum code_origin)strcspn(
						  "nrpa", (char[]){ origins[i], 0 }) } };
	return choose(CAUSE_ON_CPU, rows, count).culprit;
}

static void in_a_script_the_application_is_blamed_unless_it_only_launched_the_rest(void **state)
{
	assert_int_equal(script_culprit("napaaprnn"), 4);
	assert_int_equal(script_culprit("npappppppppr"), 2);
	assert_int_equal(script_culprit("naappppppprn"), 2);
	assert_int_equal(script_culprit("nappprn"), 4);
	assert_int_equal(script_culprit("narrrrrrrrn"), 1);
	assert_int_equal(script_culprit("nrrn"), 2);
}

RUN_TESTS(TEST(no_stack_has_no_culprit), TEST(deepest_frame_with_most_of_the_time_is_blamed),
	  TEST(time_spread_among_callees_is_their_callers),
	  TEST(function_called_over_and_over_passes_the_blame_to_the_loop),
	  TEST(system_library_passes_the_blame_to_its_caller),
	  TEST(blocked_unit_blames_the_code_that_asked_to_wait),
	  TEST(path_is_new_only_below_the_loop),
	  TEST(in_a_script_the_application_is_blamed_unless_it_only_launched_the_rest))
