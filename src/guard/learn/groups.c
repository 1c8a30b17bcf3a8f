#include "guard/learn/groups.h"

#include "guard/learn/cluster.h"

// Too fine a cut does little harm, since a group that runs another's key may still join its type.
#define CUT 0.4
#define COMMON_SHARE 0.9
#define HOLD_OUT_EVERY 5

// Each only once. The result is the caller's.
static u32_vec shape_functions(const struct shapes *shapes, const struct shape *shape)
{
	u32_vec functions = { 0 };
	AUTO_FREE uint8_t *is_listed = xcalloc(shapes->function_count / 8 + 1, 1);
	VEC_EACH(path, &shape->paths) {
		uint32_t function = shapes->paths.items[*path].function;
		if (!(is_listed[function / 8] >> function % 8 & 1))
			vec_push(&functions, function);
		is_listed[function / 8] |= 1 << function % 8;
	}
	return functions;
}

static u32_vec most_frequent_first(const struct shapes *shapes, uint32_t loop)
{
	AUTO_VEC u64_vec keys = { 0 };
	for (uint32_t i = 0; i < shapes->shapes.count; i++)
		if (shapes->shapes.items[i].loop == loop)
			vec_push(&keys, (uint64_t)~shapes->shapes.items[i].count << 32 | i);
	vec_sort(&keys, compare_u64);
	u32_vec order = { 0 };
	VEC_EACH(key, &keys)
		vec_push(&order, (uint32_t)*key);
	return order;
}

// How many units take a path, and, for a path at the top, how many go down its way: a unit that
// starts at a wait is already beneath its top. Units that took no request, such as the close of a
// connection, are counted apart, or all that the requests share would seem telling.
struct traffic {
	uint32_t top, last_shape;     // The second is plus one.
	uint32_t takers[2], goers[2]; // By whether they took a request.
};

// Every unit goes down the way of path 0.
static struct traffic *count_traffic(const struct shapes *shapes, const u32_vec *order)
{
	struct traffic *traffic = xcalloc(shapes->paths.count, sizeof(*traffic));
	for (uint32_t i = 1; i < shapes->paths.count; i++)
		traffic[i].top = shapes->paths.items[i].parent
					 ? traffic[shapes->paths.items[i].parent].top
					 : i;
	VEC_EACH(index, order) {
		const struct shape *shape = &shapes->shapes.items[*index];
		traffic[0].goers[shape->took_request] += shape->count;
		VEC_EACH(path, &shape->paths) {
			struct traffic *top = &traffic[traffic[*path].top];
			traffic[*path].takers[shape->took_request] += shape->count;
			if (top->last_shape != *index + 1)
				top->goers[shape->took_request] += shape->count;
			top->last_shape = *index + 1;
		}
	}
	return traffic;
}

// Reading, parsing and replying are the same for every request, and can outweigh what differs. So a
// path is left out if nearly every unit that goes down its way takes it.
static struct sketch sketch_shape(const struct shape *shape, const struct traffic *traffic)
{
	const uint32_t shared_tops = 0, usual_request = UINT32_MAX; // No path of a unit is either.
	struct sketch sketch = { 0 };
	bool is_usual = true;
	VEC_EACH(path, &shape->paths) {
		uint32_t way = traffic[*path].top == *path ? 0 : traffic[*path].top;
		if (traffic[*path].takers[shape->took_request] <
		    COMMON_SHARE * traffic[way].goers[shape->took_request]) {
			sketch_add(&sketch, *path);
			is_usual = false;
		} else if (!way) {
			sketch_add(&sketch, shared_tops);
		}
	}
	// Where one kind is nearly all of the requests, nothing is left of it. The same goes for
	// the units that took none, and that does not make the two alike.
	if (is_usual && shape->took_request)
		sketch_add(&sketch, usual_request);
	return sketch;
}

static struct sketch *sketch_shapes(const struct shapes *shapes, const u32_vec *order)
{
	AUTO_FREE struct traffic *traffic = count_traffic(shapes, order);
	struct sketch *sketches = xcalloc(order->count, sizeof(*sketches));
	for (size_t i = 0; i < order->count; i++)
		sketches[i] = sketch_shape(&shapes->shapes.items[order->items[i]], traffic);
	return sketches;
}

static void add_shape(struct shape_group *group, const struct shapes *shapes, uint32_t index,
		      uint32_t *held_out)
{
	const struct shape *shape = &shapes->shapes.items[index];
	held_out[index] = (group->all_units + shape->count) / HOLD_OUT_EVERY -
			  group->all_units / HOLD_OUT_EVERY;
	uint32_t kept = shape->count - held_out[index];
	group->is_edge = (group->is_edge || !group->all_units) && shape->is_edge;
	group->all_units += shape->count;
	group->units += kept;
	group->calls += shape->calls;
	vec_push(&group->shapes, index);
	AUTO_VEC u32_vec functions = kept ? shape_functions(shapes, shape) : (u32_vec){ 0 };
	VEC_EACH(function, &functions)
		*map_at(&group->presence, *function) += kept;
}

static int largest_first(const void *left, const void *right)
{
	const struct shape_group *a = left, *b = right;
	if (a->all_units != b->all_units)
		return COMPARE(b->all_units, a->all_units);
	return COMPARE(a->shapes.items[0], b->shapes.items[0]);
}

// An edge that does real work, such as writing the replies, is a unit like any other.
static void keep_working_edges(group_vec *groups)
{
	uint64_t calls = 0, units = 0;
	VEC_EACH(group, groups) {
		calls += group->calls;
		units += group->is_edge ? 0 : group->all_units;
	}
	VEC_EACH(group, groups)
		group->is_edge &= units && 5 * group->calls / group->all_units < calls / units;
}

group_vec groups_make(const struct shapes *shapes, uint32_t loop, uint32_t *held_out)
{
	AUTO_VEC u32_vec order = most_frequent_first(shapes, loop);
	AUTO_FREE struct sketch *sketches = sketch_shapes(shapes, &order);
	AUTO_FREE uint32_t *clusters = cluster_sketches(sketches, order.count, CUT);
	AUTO_MAP struct map group_of = { 0 };
	group_vec groups = { 0 };
	for (size_t i = 0; i < order.count; i++) {
		uint64_t *number = map_at(&group_of, clusters[i]);
		if (!*number || !groups.items) {
			vec_extend(&groups, 1);
			*number = groups.count;
		}
		add_shape(&groups.items[*number - 1], shapes, order.items[i], held_out);
	}
	keep_working_edges(&groups);
	vec_sort(&groups, largest_first);
	return groups;
}

void groups_free(group_vec *groups)
{
	VEC_EACH(group, groups) {
		vec_free(&group->shapes);
		map_free(&group->presence);
	}
	vec_free(groups);
}
