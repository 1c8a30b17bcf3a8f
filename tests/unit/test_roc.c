#include "counters/detect/roc.h"
#include "unit.h"

static scored_vec three_against_four(void)
{
	const double healthy[] = { 1, 2, 3, 5 }, abnormal[] = { 3, 4, 6 };
	scored_vec scores = { 0 };
	for (uint32_t i = 0; i < LENGTH(healthy); i++)
		vec_push(&scores, { healthy[i], i, false });
	for (uint32_t i = 0; i < LENGTH(abnormal); i++)
		vec_push(&scores, { abnormal[i], LENGTH(healthy) + i, true });
	roc_sort(&scores);
	return scores;
}

static void a_tie_counts_as_half_a_win(void **state)
{
	AUTO_VEC scored_vec scores = three_against_four();
	assert_float_equal(roc_auc(&scores, NULL), (2.5 + 3 + 4) / 12, 1e-6);
	assert_float_equal(roc_auc(&scores, (uint32_t[]){ 0, 0, 1, 3, 1, 0, 2 }),
			   (0.5 + 2 * 4) / 12, 1e-6);
}

static void no_threshold_splits_a_tie(void **state)
{
	AUTO_VEC scored_vec scores = three_against_four();
	assert_float_equal(roc_detection(&scores, 0), 1.0 / 3, 1e-6);
	assert_float_equal(roc_detection(&scores, 0.25), 2.0 / 3, 1e-6);
	assert_float_equal(roc_detection(&scores, 0.5), 1, 1e-6);
}

static void a_rival_with_the_same_scores_is_never_led(void **state)
{
	AUTO_VEC scored_vec scores = three_against_four();
	struct roc_interval auc, lead;
	roc_bootstrap(&scores, &scores, 4, 3, &auc, &lead);
	assert_true(auc.low < 0.6 && auc.high == 1);
	assert_true(lead.low == 0 && lead.high == 0);
}

RUN_TESTS(TEST(a_tie_counts_as_half_a_win), TEST(no_threshold_splits_a_tie),
	  TEST(a_rival_with_the_same_scores_is_never_led))
