// A tick is a nanosecond here.
#include "guard/learn/recurrence.h"
#include "unit.h"

enum { QUICK, OTHER, UNTYPED, CLASS_COUNT };

struct trial {
	struct profile_type types[UNTYPED];
	struct profile_loop loop;
	struct recurrence recurrences[CLASS_COUNT];
};

static void add_slices(struct trial *trial, unsigned class, int slices, uint64_t units, int64_t ns)
{
	uint64_t counts[BUCKET_COUNT];
	memcpy(counts, trial->recurrences[class].counts, sizeof(counts));
	for (int i = 0; i < slices; i++) {
		counts[bucket_of(ns)] += units;
		assert_true(recurrence_note(&trial->recurrences[class], counts));
	}
	assert_false(recurrence_note(&trial->recurrences[class], counts));
}

static int64_t threshold_ms(struct trial *trial, unsigned class)
{
	struct profile profile = { .floor_ns = 10 * MS,
				   .loops = { &trial->loop, 1 },
				   .types = { trial->types, UNTYPED } };
	add_slices(trial, QUICK, 24, 100, MS / 10);
	recurrence_set_timings(&profile, trial->recurrences, 1);
	return profile_threshold_ns(&profile, class) / MS;
}

static void stalls_are_left_out_however_many_units_they_held_up(void **state)
{
	struct trial trial = { 0 };
	add_slices(&trial, QUICK, 4, 200, 800 * MS);
	assert_int_equal(threshold_ms(&trial, QUICK), 10);
}

static void slow_units_that_keep_coming_are_usual(void **state)
{
	struct trial trial = { 0 };
	add_slices(&trial, OTHER, 9, 1, 100 * MS);
	// Nine samples have a margin of 2 + 6/3, and their bucket ends at 100.7 ms.
	assert_in_range(threshold_ms(&trial, OTHER), 390, 410);
}

static void type_that_was_one_stall_gets_the_threshold_of_the_others(void **state)
{
	struct trial trial = { .types[OTHER].timing = { 1, .median_ns = 500 * MS,
							.threshold_ns = 4000 * MS } };
	add_slices(&trial, OTHER, 1, 1, 500 * MS);
	assert_int_equal(threshold_ms(&trial, OTHER), 10);
}

static void type_that_was_common_only_while_traced_keeps_its_time(void **state)
{
	struct trial trial = { .types[OTHER].timing = { 40, .median_ns = 20 * MS,
							.threshold_ns = 4000 * MS } };
	assert_int_equal(threshold_ms(&trial, OTHER), 160);
}

static void untyped_units_that_keep_coming_have_a_threshold_of_their_own(void **state)
{
	struct trial trial = { 0 };
	add_slices(&trial, UNTYPED, 9, 1, 100 * MS);
	assert_in_range(threshold_ms(&trial, UNTYPED), 390, 410);
}

RUN_TESTS(TEST(stalls_are_left_out_however_many_units_they_held_up),
	  TEST(slow_units_that_keep_coming_are_usual),
	  TEST(type_that_was_one_stall_gets_the_threshold_of_the_others),
	  TEST(type_that_was_common_only_while_traced_keeps_its_time),
	  TEST(untyped_units_that_keep_coming_have_a_threshold_of_their_own))
