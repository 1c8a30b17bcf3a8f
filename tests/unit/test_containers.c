#include "base/map.h"
#include "base/vec.h"
#include "unit.h"

static void map_keeps_every_key_as_it_grows(void **state)
{
	AUTO_MAP struct map map = { 0 };
	assert_int_equal(map_get(&map, 0), 0);
	for (uint64_t i = 0; i < 1000; i++)
		*map_at(&map, i << 40) = i + 1;
	for (uint64_t i = 0; i < 1000; i++)
		assert_int_equal(map_get(&map, i << 40), i + 1);
	assert_int_equal(map_get(&map, 1), 0);
	uint64_t sum = 0;
	MAP_EACH(entry, &map)
		sum += entry->value;
	assert_int_equal(sum, 500500);
}

static void map_counts_a_key_once(void **state)
{
	AUTO_MAP struct map map = { 0 };
	++*map_at(&map, 7);
	++*map_at(&map, 7);
	assert_int_equal(map.count, 1);
	assert_int_equal(map_get(&map, 7), 2);
}

static void vec_may_push_its_own_item_while_it_moves(void **state)
{
	AUTO_VEC u32_vec vec = { 0 };
	vec_push(&vec, 7);
	while (vec.count < 1000)
		vec_push(&vec, *vec_last(&vec));
	assert_int_equal(vec.items[999], 7);
}

static void vec_extends_with_zeros_over_old_items(void **state)
{
	AUTO_VEC u32_vec vec = { 0 };
	vec_push(&vec, 7);
	vec.count = 0;
	assert_int_equal(*vec_extend(&vec, 1), 0);
}

static void set_is_sorted_without_repeats(void **state)
{
	uint64_t items[] = { 30, UINT64_MAX, 10, 30, 10 };
	const uint64_t expected[] = { 10, 30, UINT64_MAX };
	u64_vec set = { items, LENGTH(items) };
	u64_vec_make_set(&set);
	assert_int_equal(set.count, 3);
	assert_memory_equal(items, expected, sizeof(expected));
	assert_true(u64_set_has(&set, 30));
	assert_false(u64_set_has(&set, 20));
	assert_false(u64_set_has(&(u64_vec){ 0 }, 0));
	assert_int_equal(vec_count_up_to(&set, 9), 0);
	assert_int_equal(vec_count_up_to(&set, 30), 2);
}

RUN_TESTS(TEST(map_keeps_every_key_as_it_grows), TEST(map_counts_a_key_once),
	  TEST(vec_may_push_its_own_item_while_it_moves),
	  TEST(vec_extends_with_zeros_over_old_items), TEST(set_is_sorted_without_repeats))
