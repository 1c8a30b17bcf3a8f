#include "guard/learn/type/holdout.h"

enum { HOLD_OUT_EVERY = 5 };

// By a hash, since a load that repeats its requests in a cycle could fall into step with a count.
static bool is_held_out(size_t unit)
{
	return hash_mix(hash_mix(1, unit), 0) % HOLD_OUT_EVERY == 0;
}

// It borrows all that it can from `all`.
static struct shapes keep_for_training(const struct shapes *all)
{
	struct shapes kept = { all->catalog, all->loop_count, all->paths };
	kept.shapes.items = xcopy(all->shapes.items, all->shapes.count * sizeof(struct shape));
	kept.shapes.count = kept.shapes.capacity = all->shapes.count;
	VEC_EACH(unit, &all->units) {
		if (is_held_out(unit - all->units.items))
			kept.shapes.items[unit->shape].count--;
		else
			vec_push(&kept.units, *unit);
	}
	VEC_EACH(shape, &kept.shapes) {
		uint32_t count = all->shapes.items[shape - kept.shapes.items].count;
		shape->calls = shape->calls * shape->count / count;
		shape->path_calls = xcopy(shape->path_calls, shape->paths.count * sizeof(uint32_t));
		for (size_t i = 0; i < shape->paths.count; i++)
			shape->path_calls[i] =
				(uint64_t)shape->path_calls[i] * shape->count / count;
	}
	return kept;
}

// `guard_of` is by function, and plus one.
static struct votes votes_of(const struct shapes *shapes, const struct shape *shape,
			     const uint8_t *guard_of)
{
	struct votes fired = { 0 };
	VEC_EACH(path, &shape->paths) {
		unsigned guard = guard_of[shapes->paths.items[*path].function];
		if (guard)
			votes_add(&fired, guard - 1);
	}
	return fired;
}

struct held_out holdout_measure(const struct shapes *shapes, double notable_ticks)
{
	struct shapes kept = keep_for_training(shapes);
	CLEANUP(typing_free) struct typing typing = typing_make(&kept, notable_ticks);
	AUTO_FREE struct rules *rules = xcalloc(1, sizeof(*rules));
	VEC_EACH(type, &typing.types)
		rules->classes[rules->type_count++] =
			(struct class_rule){ type->ballot, 0, type->loop };
	AUTO_FREE uint8_t *guard_of = xcalloc(shapes->catalog->function_count, 1);
	for (uint32_t guard = 0; guard < typing.guards.count; guard++)
		guard_of[typing.guards.items[guard]] = guard + 1;

	struct held_out result = { 0 };
	VEC_EACH(shape, &kept.shapes) {
		size_t index = shape - kept.shapes.items;
		uint32_t count = shapes->shapes.items[index].count - shape->count;
		uint32_t type = typing.type_of_shape[index];
		free(shape->path_calls);
		struct votes fired = votes_of(shapes, shape, guard_of);
		if (type == NO_TYPE && shape->is_edge && !votes_any(&fired))
			continue; // The agent does not count these either.
		result.units += count;
		result.untyped += type == NO_TYPE ? count : 0;
		result.right += rules_elect(rules, shape->loop, &fired) == type ? count : 0;
	}
	vec_free(&kept.shapes);
	vec_free(&kept.units);
	return result;
}
