#include "counters/audit/finding.h"
#include "counters/audit/survey.h"
#include "unit.h"

#include <math.h>

#define NUMBERS(...) (double[]){ __VA_ARGS__ }, sizeof((double[]){ __VA_ARGS__ }) / sizeof(double)
#define assert_near(a, b) assert_true(fabs((a) - (b)) < 1e-9)

static void large_counts_keep_their_small_spread(void **state)
{
	struct distribution counts = distribution_of(NUMBERS(1e15 + 3, 1e15 + 1, 1e15 + 2));
	assert_near(counts.mean - 1e15, 2);
	assert_near(counts.deviation, 1);
	assert_near(counts.most - counts.least, 2);
	assert_true(isnan(distribution_of(NUMBERS(7)).deviation));
}

static void a_wild_run_does_not_move_a_correction(void **state)
{
	const double faults[] = { 10, 20, 30, 40, 50, 60, 70, 80 };
	struct correction fit =
		correction_fit(faults, NUMBERS(35, 65, 95, 125, 400, 185, 215, 245));
	assert_near(fit.each, 3);
	assert_true(fit.is_kept);
}

// With the last run in the fit, the line is perfect. Without it, nothing predicts that run.
static void a_correction_must_help_runs_that_it_has_not_seen(void **state)
{
	const double interrupts[] = { 5, 5, 5, 5, 5, 105 };
	struct correction fit = correction_fit(interrupts, NUMBERS(0, 0, 0, 0, 0, 100));
	assert_near(fit.each, 1);
	assert_false(fit.is_kept);
	assert_true(isnan(correction_fit(interrupts, NUMBERS(1, 2, 3, 4, 5)).each));
}

static void unrelated_errors_seldom_earn_a_correction(void **state)
{
	unsigned short seed[3] = { 1, 2, 3 };
	int kept = 0;
	for (int trial = 0; trial < 500; trial++) {
		double causes[12], errors[12];
		for (size_t i = 0; i < LENGTH(causes); i++) {
			causes[i] = floor(20 * erand48(seed));
			errors[i] = floor(100 * erand48(seed));
		}
		kept += correction_fit(causes, errors, LENGTH(causes)).is_kept;
	}
	assert_in_range(kept, 0, 25);
}

static enum count_trust verdict_on(double truth, const double *counts, size_t runs)
{
	AUTO_FINDINGS finding_vec findings = { 0 };
	struct finding *finding = findings_add(&findings, "event", SOURCE_HARDWARE);
	vec_push(&finding->answers, { { "kernel" }, truth, distribution_of(counts, runs) });
	return finding_verdict(finding);
}

static void the_verdict_follows_the_numbers(void **state)
{
	assert_int_equal(verdict_on(1000, NUMBERS(1000, 1000, 1000)), TRUST_EXACT);
	assert_int_equal(verdict_on(1000, NUMBERS(1000, 1001, 1000)), TRUST_BIASED);
	assert_int_equal(verdict_on(1e8, NUMBERS(1e8 + 9000, 1e8 + 9100, 1e8 + 9050)),
			 TRUST_BIASED);
	assert_int_equal(verdict_on(1e8, NUMBERS(1e8 - 50, 1e8 + 50, 1e8)), TRUST_NOISY);
	assert_int_equal(verdict_on(1000, NUMBERS(2000, 2100, 2050)), TRUST_NOISY);
	assert_int_equal(verdict_on(1000, NUMBERS(0, 0, 0)), TRUST_DEAD);
	assert_int_equal(verdict_on(0, NUMBERS(0, 0, 0)), TRUST_EXACT);
	assert_int_equal(verdict_on(NAN, NUMBERS(0, 0, 0)), TRUST_DEAD);
	assert_int_equal(verdict_on(NAN, NUMBERS(8, 9, 8)), TRUST_NOISY);
}

// The samples come at 110, 230 and 520, so those due at 400 and 500 are missing.
static void skid_is_counted_from_when_a_sample_was_due(void **state)
{
	number_vec steps = { NUMBERS(110, 120, 290) };
	struct measured_skid skid = skid_of(&steps, 550, 100, false);
	assert_near(skid.overshoot.least, 10);
	assert_near(skid.overshoot.median, 30);
	assert_near(skid.overshoot.most, 220);
	assert_near(skid.missing_share, 0.4);
	assert_near(skid_of(&steps, 550, 100, true).overshoot.median, 20);
	assert_near(skid_of(&(number_vec){ 0 }, 1000, 100, false).missing_share, 1);
}

// The means lie 2 either side of 4, so 6 * 4 between the classes, and 2 + 2 within them.
static void fisher_score_sets_separation_against_scatter(void **state)
{
	struct distribution classes[] = { distribution_of(NUMBERS(1, 2, 3)),
					  distribution_of(NUMBERS(5, 6, 7)) };
	assert_near(fisher_score(classes, 2), 6);
	classes[1] = classes[0];
	assert_near(fisher_score(classes, 2), 0);
}

static void a_small_set_holds_one_of_each_kind_and_no_noise(void **state)
{
	enum { EARLY, TWICE_EARLY, WAVE, STEADY, FICKLE, EVENTS, RUNS = 2, READINGS = 64 };
	struct growth growths[EVENTS][RUNS] = { 0 };
	struct survey survey = { .runs = RUNS };
	vec_extend(&survey.events, EVENTS);
	for (int event = 0; event < EVENTS; event++) {
		for (int run = 0; run < RUNS; run++) {
			double total = 0;
			for (int i = 0; i < READINGS; i++) {
				total += (int[]){ i < 32, 2 * (i < 32), i / 4 % 2, 3,
						  i / (run ? 8 : 16) % 2 }[event];
				vec_push(&growths[event][run].progress, i + 1);
				vec_push(&growths[event][run].totals, total);
			}
		}
	}
	survey_analyse(&survey, (struct growth *)growths);
	assert_near(survey.correlations[EARLY * EVENTS + TWICE_EARLY], 1);
	assert_near(survey.correlations[EARLY * EVENTS + WAVE], 0);
	assert_true(isnan(survey.correlations[EARLY * EVENTS + STEADY]));
	for (int event = 0; event < EVENTS; event++) {
		assert_int_equal(survey.events.items[event].rank, event == EARLY  ? 1
								  : event == WAVE ? 2
										  : 0);
		for (int run = 0; run < RUNS; run++) {
			vec_free(&growths[event][run].progress);
			vec_free(&growths[event][run].totals);
		}
	}
	assert_near(survey.events.items[EARLY].carried, 2.0 / 3);
	survey_clear(&survey);
}

RUN_TESTS(TEST(large_counts_keep_their_small_spread), TEST(a_wild_run_does_not_move_a_correction),
	  TEST(a_correction_must_help_runs_that_it_has_not_seen),
	  TEST(unrelated_errors_seldom_earn_a_correction), TEST(the_verdict_follows_the_numbers),
	  TEST(skid_is_counted_from_when_a_sample_was_due),
	  TEST(fisher_score_sets_separation_against_scatter),
	  TEST(a_small_set_holds_one_of_each_kind_and_no_noise))
