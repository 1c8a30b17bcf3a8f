#include "guard/learn/type/cluster.h"
#include "unit.h"

// The set of the numbers from `first` up to, but without, `end`.
static struct sketch range(uint32_t first, uint32_t end)
{
	struct sketch sketch = { 0 };
	for (uint32_t member = first; member < end; member++)
		sketch_add(&sketch, member);
	return sketch;
}

static double distance(struct sketch a, struct sketch b)
{
	return sketch_distance(&a, &b);
}

static void distance_is_jaccards_at_any_size(void **state)
{
	for (uint32_t n = 10; n <= 100000; n *= 10) {
		assert_float_equal(distance(range(0, n), range(0, n)), 0, 0);
		assert_float_equal(distance(range(0, n), range(n, 2 * n)), 1, 0.03);
		// They share 2n of 4n. The error is three times the promised typical one.
		assert_float_equal(distance(range(0, 3 * n), range(n, 4 * n)), 0.5, 0.09);
	}
	assert_float_equal(distance(range(0, 0), range(0, 0)), 0, 0);
	assert_float_equal(distance(range(0, 0), range(0, 1)), 1, 0);
}

static void like_sets_join_and_unlike_ones_do_not(void **state)
{
	const struct sketch sets[] = { range(0, 100), range(500, 600), range(15, 115),
				       range(502, 600) };
	AUTO_FREE uint32_t *clusters = cluster_sketches(sets, LENGTH(sets), LENGTH(sets), 0.45);
	assert_int_equal(clusters[0], clusters[2]);
	assert_int_equal(clusters[1], clusters[3]);
	assert_int_not_equal(clusters[0], clusters[1]);
}

// The neighbours are 0.26 and 0.40 apart, and the ends 0.57: single linkage would join all three.
static void chain_of_neighbours_is_not_one_cluster(void **state)
{
	const struct sketch sets[] = { range(0, 100), range(15, 115), range(40, 140) };
	AUTO_FREE uint32_t *clusters = cluster_sketches(sets, LENGTH(sets), LENGTH(sets), 0.48);
	assert_int_equal(clusters[0], clusters[1]);
	assert_int_not_equal(clusters[1], clusters[2]);
}

static void thousands_of_sets_fall_into_their_families(void **state)
{
	enum { SETS = 3000, FAMILIES = 5 };
	AUTO_FREE struct sketch *sets = xcalloc(SETS, sizeof(*sets));
	for (uint32_t i = 0; i < SETS; i++) {
		sets[i] = range(i % FAMILIES * 100, i % FAMILIES * 100 + 60);
		sketch_add(&sets[i], 1000 + i);
	}
	AUTO_FREE uint32_t *clusters = cluster_sketches(sets, SETS, SETS, 0.45);
	for (uint32_t i = 0; i < SETS; i++)
		for (uint32_t family = 0; family < FAMILIES; family++)
			assert_int_equal(clusters[i] == clusters[family], i % FAMILIES == family);
}

RUN_TESTS(TEST(distance_is_jaccards_at_any_size), TEST(like_sets_join_and_unlike_ones_do_not),
	  TEST(chain_of_neighbours_is_not_one_cluster),
	  TEST(thousands_of_sets_fall_into_their_families))
