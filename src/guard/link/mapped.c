#include "guard/link/mapped.h"

#include "abi/control.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/stat.h>

maps_vec mapped_read(pid_t tid)
{
	static const char deleted[] = " (deleted)";
	maps_vec ranges = { 0 };
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", tid), *line = NULL;
	AUTO(fclose) FILE *maps = fopen(path, "re");
	if (!maps)
		return ranges;
	for (size_t size = 0; getline(&line, &size, maps) > 0;) {
		char *rest = line, *fields[5];
		for (size_t i = 0; i < LENGTH(fields); i++)
			fields[i] = strsep(&rest, " ");
		if (!rest)
			continue;
		rest += strspn(rest, " ");
		int length = (int)strcspn(rest, "\n"), tail = sizeof(deleted) - 1;
		if (length > tail && strncmp(rest + length - tail, deleted, tail) == 0)
			length -= tail;
		char *dash;
		uint64_t start = strtoull(fields[0], &dash, 16);
		vec_push(&ranges,
			 { start, strtoull(dash + 1, NULL, 16), strtoull(fields[2], NULL, 16),
			   strtoull(fields[4], NULL, 10), fields[1][2] == 'x',
			   code_range_admits(fields[1], rest), xasprintf("%.*s", length, rest) });
	}
	errno = ESRCH;
	return ranges;
}

void maps_free(maps_vec *ranges)
{
	VEC_EACH(range, ranges)
		free(range->path);
	vec_free(ranges);
}

const struct maps_entry *mapped_find(const maps_vec *ranges, const char *name)
{
	VEC_EACH(range, ranges)
		if (range->inode && strcmp(text_base_name(range->path), name) == 0)
			return range;
	return NULL;
}

static struct image *open_as(const char *path, const char *name)
{
	struct image *image;
	if (error_discard(image_open(path, &image)))
		return NULL;
	free(image->path);
	image->path = xstrdup(name);
	return image;
}

struct image *mapped_open(pid_t tid, const struct maps_entry *range)
{
	// The first way is exact, but only for root.
	AUTO_FREE char *exact =
		xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid, range->start, range->end);
	AUTO_FREE char *rooted = xasprintf("/proc/%d/root%s", tid, range->path);
	AUTO_FREE char *executable = xasprintf("/proc/%d/exe", tid);
	const char *paths[] = { exact, rooted, range->path, executable };
	for (size_t i = 0; i < LENGTH(paths); i++) {
		struct stat status;
		if (stat(paths[i], &status) == 0 && (i == 0 || status.st_ino == range->inode))
			return open_as(paths[i], range->path);
	}
	return NULL;
}

static struct image *keep_if_build(struct image *image, const struct module_id *id)
{
	if (!image || !id || module_id_equal(&image->id, id))
		return image;
	image_free(image);
	return NULL;
}

struct image *mapped_open_module(pid_t tid, const char *path, const struct module_id *id)
{
	if (!tid)
		return keep_if_build(open_as(path, path), id);
	AUTO_MAPS maps_vec ranges = mapped_read(tid);
	const struct maps_entry *namesake = mapped_find(&ranges, text_base_name(path));
	if (namesake)
		return keep_if_build(mapped_open(tid, namesake), id);
	VEC_EACH(range, &ranges) {
		struct image *image = id && range->is_code && range->inode
					      ? keep_if_build(mapped_open(tid, range), id)
					      : NULL;
		if (image)
			return image;
	}
	AUTO_FREE char *rooted = xasprintf("/proc/%d/root%s", tid, path);
	return keep_if_build(open_as(rooted, path), id);
}
