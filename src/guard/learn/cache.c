#include "guard/learn/cache.h"

#include "base/file.h"
#include "base/home.h"
#include "base/notice.h"
#include "base/text.h"
#include "binary/elf/system.h"
#include "guard/link/mapped.h"
#include "model/profile/file.h"

#include <errno.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

enum { SCRIPT_BYTES_HASHED = 1 << 16 };

// Containers all keep theirs at much the same path, so its text counts too.
static uint64_t mix_script(uint64_t hash, const char *script, pid_t pid)
{
	AUTO_FREE char *path =
		xasprintf("/proc/%d/%s/%s", pid, *script == '/' ? "root" : "cwd", script);
	struct stat status;
	if (stat(path, &status) < 0 || !S_ISREG(status.st_mode))
		return hash;
	AUTO_FREE char *text = xcalloc(1, SCRIPT_BYTES_HASHED);
	file_read_into(text, SCRIPT_BYTES_HASHED, "%s", path);
	return hash_mix_text(hash_mix(hash, status.st_size), text);
}

// An interpreter is the same for every application, and `python3 app.py` could be any of them.
static uint64_t mix_application(uint64_t hash, char *const *arguments, pid_t pid)
{
	AUTO_FREE char *folder = file_read_link("/proc/%d/cwd", pid);
	hash = hash_mix_text(hash, folder ?: "");
	while (*arguments && !system_is_script(*arguments))
		arguments++;
	return *arguments ? mix_script(hash, *arguments, pid) : hash;
}

char *cache_path(const char *program, const struct image *image, char *const *arguments, pid_t pid)
{
	AUTO_FREE char *folder = home_cache_folder();
	if (!folder)
		return NULL;
	AUTO_FREE char *real = realpath(program, NULL);
	uint64_t hash = hash_mix_text(0, image ? module_id_text(&image->id).text : real ?: program);
	if (!image || system_runs_scripts(image))
		hash = mix_application(hash, arguments, pid);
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

char *cache_set_aside(const char *path)
{
	AUTO_FREE char *kept = xasprintf("%s.old", path);
	return rename(path, kept) == 0 ? take(&kept) : NULL;
}
