#include "guard/link/mapped.h"

#include "base/text.h"

#include <inttypes.h>
#include <sys/stat.h>

maps_vec mapped_read(pid_t tid)
{
	maps_vec ranges = maps_read(tid);
	VEC_EACH(range, &ranges)
		maps_trim_deleted(range->path);
	return ranges;
}

bool mapped_has_slots(const maps_vec *ranges, ino_t slots_inode)
{
	VEC_EACH(range, ranges)
		if (range->inode == slots_inode &&
		    text_starts_with(range->path, "/memfd:" SLOTS_NAME))
			return true;
	return false;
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
