#include "guard/learn/type/groups.h"

#include "guard/learn/type/cluster.h"

// Too fine a cut does little harm, since a group that runs another's key may still join its type.
#define CUT 0.4
#define COMMON_SHARE 0.9
// An edge that makes this share of a usual unit's calls, as in writing the replies, is real work.
#define WORKING_EDGE_SHARE 0.2

// Each only once. The result is the caller's.
static u32_vec shape_functions(const struct shapes *shapes, const struct shape *shape)
{
	u32_vec functions = { 0 };
	AUTO_FREE uint8_t *is_listed = xcalloc(shapes->catalog->function_count / 8 + 1, 1);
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

// A path's root is the outermost call on it. A unit that starts at a wait is already beneath its
// root, and so reaches it without taking it. Units that took no request, such as the close of a
// connection, are counted apart, or all that the requests share would seem distinctive.
struct path_use {
	uint32_t root, last_shape;     // The second is plus one.
	uint32_t taken[2], reached[2]; // By how many units, indexed by whether they took a request.
};

// Every unit reaches path 0.
static struct path_use *count_uses(const struct shapes *shapes, const u32_vec *order)
{
	struct path_use *uses = xcalloc(shapes->paths.count, sizeof(*uses));
	for (uint32_t i = 1; i < shapes->paths.count; i++) {
		uint32_t parent = shapes->paths.items[i].parent;
		uses[i].root = parent ? uses[parent].root : i;
	}
	VEC_EACH(index, order) {
		const struct shape *shape = &shapes->shapes.items[*index];
		uses[0].reached[shape->took_request] += shape->count;
		VEC_EACH(path, &shape->paths) {
			struct path_use *root = &uses[uses[*path].root];
			uses[*path].taken[shape->took_request] += shape->count;
			if (root->last_shape != *index + 1)
				root->reached[shape->took_request] += shape->count;
			root->last_shape = *index + 1;
		}
	}
	return uses;
}

// Reading, parsing and replying are the same for every request, and can outweigh what differs. So a
// path is left out if nearly every unit that reaches its root takes it.
static struct sketch sketch_shape(const struct shape *shape, const struct path_use *uses)
{
	const uint32_t shared_roots = 0, usual_request = UINT32_MAX; // No path of a unit is either.
	struct sketch sketch = { 0 };
	bool is_usual = true;
	VEC_EACH(path, &shape->paths) {
		uint32_t root = uses[*path].root == *path ? 0 : uses[*path].root;
		uint32_t taken = uses[*path].taken[shape->took_request];
		if (!taken || taken < COMMON_SHARE * uses[root].reached[shape->took_request]) {
			sketch_add(&sketch, *path);
			is_usual = false;
		} else if (!root) {
			sketch_add(&sketch, shared_roots);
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
	AUTO_FREE struct path_use *uses = count_uses(shapes, order);
	struct sketch *sketches = xcalloc(order->count, sizeof(*sketches));
	for (size_t i = 0; i < order->count; i++)
		sketches[i] = sketch_shape(&shapes->shapes.items[order->items[i]], uses);
	return sketches;
}

static void add_shape(struct shape_group *group, const struct shapes *shapes, uint32_t index)
{
	const struct shape *shape = &shapes->shapes.items[index];
	vec_push(&group->shapes, index);
	if (!shape->count)
		return;
	group->is_edge = (group->is_edge || !group->units) && shape->is_edge;
	group->units += shape->count;
	group->calls += shape->calls;
	AUTO_VEC u32_vec functions = shape_functions(shapes, shape);
	VEC_EACH(function, &functions)
		*map_at(&group->presence, *function) += shape->count;
}

static int largest_first(const void *left, const void *right)
{
	const struct shape_group *a = left, *b = right;
	if (a->units != b->units)
		return COMPARE(b->units, a->units);
	return COMPARE(a->shapes.items[0], b->shapes.items[0]);
}

static void keep_working_edges(group_vec *groups)
{
	uint64_t calls = 0, units = 0;
	VEC_EACH(group, groups) {
		calls += group->calls;
		units += group->is_edge ? 0 : group->units;
	}
	VEC_EACH(group, groups)
		group->is_edge &=
			units && (double)group->calls / group->units <
					 WORKING_EDGE_SHARE * (double)calls / (double)units;
}

group_vec groups_make(const struct shapes *shapes, uint32_t loop)
{
	AUTO_VEC u32_vec order = most_frequent_first(shapes, loop);
	AUTO_FREE struct sketch *sketches = sketch_shapes(shapes, &order);
	size_t fitted = 0;
	VEC_EACH(index, &order)
		fitted += shapes->shapes.items[*index].count > 0;
	AUTO_FREE uint32_t *clusters = cluster_sketches(sketches, order.count, fitted, CUT);
	AUTO_MAP struct map group_of = { 0 };
	group_vec groups = { 0 };
	for (size_t i = 0; i < order.count; i++) {
		if (clusters[i] == NO_CLUSTER)
			continue;
		size_t group = map_intern(&group_of, clusters[i], &groups, { 0 });
		add_shape(&groups.items[group], shapes, order.items[i]);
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
