#include "guard/learn/cache.h"

#include "base/file.h"
#include "base/home.h"
#include "base/notice.h"
#include "base/text.h"
#include "guard/link/mapped.h"
#include "model/profile/file.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

char *cache_path(const char *program, const struct image *image, char *const *arguments)
{
	AUTO_FREE char *folder = home_cache_folder();
	if (!folder)
		return NULL;
	AUTO_FREE char *real = realpath(program, NULL);
	uint64_t hash = hash_mix_text(0, image ? module_id_text(&image->id).text : real ?: program);
	for (; *arguments; arguments++)
		hash = hash_mix_text(hash, *arguments);
	return xasprintf("%s/%.64s-%016" PRIx64 ".json", folder, text_base_name(program), hash);
}

// A profile says which code to patch, and under sudo HOME may be another user's.
static struct error *check_folder(const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	const char *folder = dirname(copy);
	struct stat status;
	if (lstat(folder, &status) < 0)
		return error_os(errno, "cannot use %s", folder);
	if (status.st_uid != geteuid() || (S_ISDIR(status.st_mode) && (status.st_mode & S_IWOTH)))
		return error_new("%s is not yours alone to write", folder);
	return NULL;
}

const char *cache_find_changed(const struct profile *profile, pid_t pid)
{
	VEC_EACH(module, &profile->modules) {
		struct image *image = mapped_open_module(pid, module->path, &module->id);
		if (!image)
			return module->path;
		image_free(image);
	}
	return NULL;
}

struct profile *cache_load(const char *path, pid_t pid)
{
	if (access(path, F_OK) < 0)
		return NULL;
	AUTO(profile_free) struct profile *profile = NULL;
	struct error *err = check_folder(path) ?: profile_load(path, &profile);
	const char *changed = err ? NULL : cache_find_changed(profile, pid);
	if (changed)
		err = error_new("%s has changed", changed);
	if (!err)
		return take(&profile);
	notice("learning again, since the saved profile will not do: %s", err->message);
	error_free(err);
	return NULL;
}

struct error *cache_save(const char *path, const struct profile *profile)
{
	file_make_parents(path);
	struct error *err = check_folder(path) ?: profile_save(profile, path);
	return err ? error_hint(err, "Set XDG_CACHE_HOME to a folder of your own.") : NULL;
}
