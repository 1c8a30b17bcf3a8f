// A hash table from 64-bit keys to 64-bit values, where 0 means absent. A zeroed one is empty.
#pragma once
#include "base/vec.h"

struct map_entry {
	uint64_t key, value;
};

struct map {
	struct map_entry *entries;
	size_t count, capacity;
};

#define AUTO_MAP CLEANUP(map_free)

#define MAP_EACH(entry, map)                                            \
	for (struct map_entry * (entry) = map_next(map, NULL); (entry); \
	     (entry) = map_next(map, entry))

uint64_t map_get(const struct map *map, uint64_t key);
// Where the key's value is kept, until the next call. The caller should leave it non-zero.
uint64_t *map_at(struct map *map, uint64_t key);
void map_add(struct map *total, const struct map *more); // Adds up the values of each key.
struct map_entry *map_next(const struct map *map, struct map_entry *previous);
void map_free(struct map *map); // Leaves it empty.

// The index in `vec` of the item that has this key. Only if there is none is the item made, and
// added. The test of `items` is for the analyser.
#define map_intern(map, key, vec, ...)                \
	({                                            \
		uint64_t *number_ = map_at(map, key); \
		if (!*number_ || !(vec)->items) {     \
			vec_push(vec, __VA_ARGS__);   \
			*number_ = (vec)->count;      \
		}                                     \
		*number_ - 1;                         \
	})
