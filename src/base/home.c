#include "base/home.h"

#include "base/file.h"

#include <errno.h>
#include <string.h>

struct error *home_find(char **folder)
{
	char *path = file_read_link("/proc/self/exe");
	if (!path)
		return error_hint(error_os(errno, "cannot read /proc/self/exe"), "Mount /proc.");
	*strrchr(path, '/') = '\0';
	*folder = path;
	return NULL;
}

char *home_cache_folder(void)
{
	const char *cache = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	if (cache && *cache == '/')
		return xasprintf("%s/perfguard", cache);
	return home && *home == '/' ? xasprintf("%s/.cache/perfguard", home) : NULL;
}
