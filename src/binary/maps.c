#include "binary/maps.h"

#include "base/file.h"

#include <errno.h>

#define DELETED " (deleted)"

maps_vec maps_read(pid_t tid)
{
	maps_vec maps = { 0 };
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", tid), *line = NULL;
	AUTO(fclose) FILE *file = fopen(path, "re");
	if (!file)
		return maps;
	for (size_t size = 0; getline(&line, &size, file) > 0;) {
		line[strcspn(line, "\n")] = '\0';
		struct maps_entry *entry = vec_push(&maps, maps_parse(line));
		entry->path = xstrdup(entry->path);
	}
	errno = ESRCH;
	return maps;
}

void maps_free(maps_vec *maps)
{
	VEC_EACH(entry, maps)
		free(entry->path);
	vec_free(maps);
}

const struct maps_entry *maps_find(const maps_vec *maps, uint64_t address)
{
	size_t count = vec_count_up_to(maps, address);
	return count && address < maps->items[count - 1].end ? &maps->items[count - 1] : NULL;
}

bool maps_trim_deleted(char *path)
{
	size_t length = strlen(path), tail = strlen(DELETED);
	bool is_deleted = length > tail && strcmp(path + length - tail, DELETED) == 0;
	if (is_deleted)
		path[length - tail] = '\0';
	return is_deleted;
}
