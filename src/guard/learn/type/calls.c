#include "guard/learn/type/calls.h"

#define FEWEST_PER_UNIT 0.02

static int compare_calls(const void *left, const void *right)
{
	const struct counted_call *a = left, *b = right;
	return COMPARE(a->caller, b->caller) ?: COMPARE(a->callee, b->callee);
}

counted_call_vec calls_of_type(const struct shapes *shapes, const struct typing *typing,
			       uint32_t type)
{
	AUTO_MAP struct map counts = { 0 };
	double units = 0;
	VEC_EACH(shape, &shapes->shapes) {
		if (typing->type_of_shape[shape - shapes->shapes.items] != type)
			continue;
		units += shape->count;
		for (size_t i = 0; i < shape->paths.count; i++) {
			const struct path *path = &shapes->paths.items[shape->paths.items[i]];
			uint64_t caller = path->parent ? shapes->paths.items[path->parent].function
						       : NO_FUNCTION;
			*map_at(&counts, caller << 32 | path->function) += shape->path_calls[i];
		}
	}
	counted_call_vec calls = { 0 };
	MAP_EACH(entry, &counts)
		if ((double)entry->value >= FEWEST_PER_UNIT * units)
			vec_push(&calls, { entry->key >> 32, (uint32_t)entry->key,
					   (double)entry->value / units });
	vec_sort(&calls, compare_calls);
	return calls;
}
