#include "guard/learn/type/groups.h"
#include "unit.h"

enum { EMPTY, UNLOCK, SERVE, SEARCH, BIND, PATH_COUNT };

static void add_shape(struct shapes *shapes, uint32_t count, bool took_request, uint32_t top,
		      uint32_t beneath)
{
	struct shape *shape = vec_push(
		&shapes->shapes, { .count = count, .calls = count, .took_request = took_request });
	vec_push(&shape->paths, top);
	if (beneath)
		vec_push(&shape->paths, beneath);
}

static void commonest_request_is_not_grouped_with_the_steps_between_requests(void **state)
{
	struct shapes shapes = { &(struct catalog){ .function_count = PATH_COUNT } };
	for (uint32_t path = 0; path < PATH_COUNT; path++)
		vec_push(&shapes.paths,
			 { .parent = path > SERVE ? SERVE : EMPTY, .function = path });
	add_shape(&shapes, 1000, false, UNLOCK, EMPTY);
	add_shape(&shapes, 950, true, SERVE, SEARCH);
	add_shape(&shapes, 50, true, SERVE, BIND);

	group_vec groups = groups_make(&shapes, 0);
	require(groups.count == 3);
	assert_int_equal(groups.items[1].units, 950);
	assert_int_equal(map_get(&groups.items[1].presence, SEARCH), 950);
	groups_free(&groups);
	shapes_free(&shapes);
}

RUN_TESTS(TEST(commonest_request_is_not_grouped_with_the_steps_between_requests))
