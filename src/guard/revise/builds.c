#include "guard/revise/builds.h"

#include "base/text.h"

#include <inttypes.h>

size_t builds_unversioned_length(const char *name)
{
	const char *suffix = strstr(name, ".so.");
	return suffix ? suffix - name + strlen(".so") : strlen(name);
}

bool builds_share_name(const char *path, const char *other)
{
	const char *a = text_base_name(path), *b = text_base_name(other);
	size_t length = builds_unversioned_length(a);
	return length == builds_unversioned_length(b) && memcmp(a, b, length) == 0;
}

static struct image *try_open(const char *root, const char *path)
{
	// To resolve a link through /proc would lead out of the process's own root.
	bool is_in_proc = root || text_starts_with(path, "/proc/");
	AUTO_FREE char *full =
		is_in_proc ? xasprintf("%s%s", root ?: "", path) : realpath(path, NULL);
	struct image *image = NULL;
	if (full)
		error_free(image_open(full, &image));
	return image;
}

// An upgrade replaces libz.so.1.2.13 by libz.so.1.3, and moves the link libz.so.1.
static struct image *open_or_successor(const char *root, const char *learned_path)
{
	AUTO_FREE char *path = xstrdup(learned_path);
	for (;;) {
		struct image *image = try_open(root, path);
		const char *suffix = strstr(text_base_name(path), ".so.");
		char *dot = strrchr(path, '.');
		if (image || !suffix || dot == suffix + strlen(".so"))
			return image;
		*dot = '\0';
	}
}

struct image *builds_open(const struct profile *profile, uint32_t module,
			  const struct build_paths *where)
{
	const struct profile_module *learned = &profile->modules.items[module];
	if (module == 0 && where->executable) {
		AUTO(image_free) struct image *image = try_open(NULL, where->executable);
		if (where->is_named_by_user ||
		    (image && (module_id_equal(&image->id, &learned->id) ||
			       builds_share_name(learned->path, image->path))))
			return take(&image);
	}
	for (size_t i = 0; module && i < where->library_count; i++)
		if (builds_share_name(learned->path, where->libraries[i]))
			return try_open(NULL, where->libraries[i]);
	return open_or_successor(where->root, learned->path);
}

char *builds_path(const struct image *image, const struct build_paths *where)
{
	bool is_within = where->root && text_starts_with(image->path, where->root);
	return xstrdup(image->path + (is_within ? strlen(where->root) : 0));
}

char *builds_label(const char *path, const char *name, uint64_t key)
{
	if (name)
		return xstrdup(name);
	AUTO_FREE char *file = text_printable(text_base_name(path));
	return xasprintf("%s!0x%" PRIx32, file, location_of_key(key).address);
}
