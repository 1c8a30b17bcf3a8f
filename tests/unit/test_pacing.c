#include "guard/learn/pacing.h"
#include "unit.h"

struct trial {
	struct pacing pacing;
	struct traces traces;
	uint64_t fewest_units;
};

// Sends a request in each of the first few of a slice's 50 steps. Returns whether to analyse.
static bool pass_slice(struct trial *trial, int busy_steps)
{
	for (int step = 0; step < 50; step++) {
		trial->traces.request_count += step < busy_steps;
		pacing_step(&trial->pacing, &trial->traces, trial->pacing.stepped_ns + 5 * MS);
	}
	return pacing_end_traced_slice(&trial->pacing, &trial->traces, SLICE_NS, false) &&
	       pacing_take_attempt(&trial->pacing, false, &trial->fewest_units);
}

// The first so many slices each show 20 new functions.
static int slices_until_attempt(struct trial *trial, int busy_steps, int slices_with_news)
{
	for (int slices = 1; slices < 1000; slices++) {
		trial->traces.functions.count += slices <= slices_with_news ? 20 : 0;
		if (pass_slice(trial, busy_steps))
			return slices;
	}
	return -1;
}

static void supplied_load_is_traced_until_it_shows_nothing_new(void **state)
{
	const int news[] = { 0, 20, 500 }, slices[] = { 16, 28, 120 };
	for (size_t i = 0; i < LENGTH(news); i++) {
		struct trial trial = { pacing_new(LOAD_SUPPLIED, 0, 0) };
		assert_int_equal(slices_until_attempt(&trial, 50, news[i]), slices[i]);
		assert_int_equal(trial.fewest_units, 60);
	}
}

static void given_time_is_traced_whatever_it_shows(void **state)
{
	struct trial trial = { pacing_new(LOAD_SUPPLIED, 1000 * MS, 0) };
	assert_int_equal(slices_until_attempt(&trial, 50, 500), 4);
	assert_int_equal(trial.fewest_units, 0);
}

static void steady_live_traffic_is_traced_briefly_whatever_it_shows(void **state)
{
	struct trial trial = { pacing_new(LOAD_LIVE, 0, 0) };
	assert_int_equal(slices_until_attempt(&trial, 50, 500), 9);
	assert_int_equal(slices_until_attempt(&trial, 50, 500), 1);
	assert_true(pacing_is_out_of_time(&trial.pacing));
	assert_int_equal(trial.fewest_units, 0);
}

static void sparse_live_traffic_is_traced_until_it_has_enough_units(void **state)
{
	struct trial trial = { pacing_new(LOAD_LIVE, 0, 0) };
	assert_int_equal(slices_until_attempt(&trial, 0, 0), -1);
	assert_int_equal(slices_until_attempt(&trial, 1, 0), 9);
	assert_int_equal(slices_until_attempt(&trial, 1, 0), 3); // A quarter more, rounded up.
	assert_false(pacing_is_out_of_time(&trial.pacing));
	assert_int_equal(trial.fewest_units, 60);
}

static int slices_of_timing(enum load_source source, bool knows_every_type)
{
	struct pacing pacing = pacing_new(source, 0, 0);
	for (int slices = 1; slices < 1000; slices++)
		if (pacing_end_timed_slice(&pacing, knows_every_type))
			return slices;
	return -1;
}

static void only_a_user_is_asked_to_wait_for_a_type(void **state)
{
	assert_int_equal(slices_of_timing(LOAD_SUPPLIED, true), 12);
	assert_int_equal(slices_of_timing(LOAD_SUPPLIED, false), -1);
	assert_int_equal(slices_of_timing(LOAD_LIVE, true), 24);
	assert_int_equal(slices_of_timing(LOAD_LIVE, false), 32);
}

RUN_TESTS(TEST(supplied_load_is_traced_until_it_shows_nothing_new),
	  TEST(given_time_is_traced_whatever_it_shows),
	  TEST(steady_live_traffic_is_traced_briefly_whatever_it_shows),
	  TEST(sparse_live_traffic_is_traced_until_it_has_enough_units),
	  TEST(only_a_user_is_asked_to_wait_for_a_type))
