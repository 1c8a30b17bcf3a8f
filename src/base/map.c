#include "base/map.h"

static struct map_entry *probe(const struct map *map, uint64_t key)
{
	size_t mask = map->capacity - 1, i = hash_mix(0, key) & mask;
	while (map->entries[i].value && map->entries[i].key != key)
		i = (i + 1) & mask;
	return &map->entries[i];
}

static void grow(struct map *map)
{
	struct map larger = { .capacity = map->capacity ? 2 * map->capacity : 16 };
	larger.entries = xcalloc(larger.capacity, sizeof(*larger.entries));
	MAP_EACH(entry, map) {
		*probe(&larger, entry->key) = *entry;
		larger.count++;
	}
	free(map->entries);
	*map = larger;
}

uint64_t map_get(const struct map *map, uint64_t key)
{
	return map->capacity ? probe(map, key)->value : 0;
}

uint64_t *map_at(struct map *map, uint64_t key)
{
	if (3 * map->count >= 2 * map->capacity)
		grow(map);
	struct map_entry *entry = probe(map, key);
	if (!entry->value) {
		entry->key = key;
		map->count++;
	}
	return &entry->value;
}

struct map_entry *map_next(const struct map *map, struct map_entry *previous)
{
	for (size_t i = previous ? (size_t)(previous - map->entries) + 1 : 0; i < map->capacity;
	     i++)
		if (map->entries[i].value)
			return &map->entries[i];
	return NULL;
}

void map_add(struct map *total, const struct map *more)
{
	for (size_t i = 0; i < more->capacity; i++)
		if (more->entries[i].value)
			*map_at(total, more->entries[i].key) += more->entries[i].value;
}

void map_free(struct map *map)
{
	free(map->entries);
	*map = (struct map){ 0 };
}
