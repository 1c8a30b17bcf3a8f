// The profiles that were learned on live traffic, kept in $XDG_CACHE_HOME/perfguard.
#pragma once
#include "binary/elf/image.h"
#include "model/profile/profile.h"

// Where the profile of this build, with these arguments, belongs. The image is NULL for a script.
// The result is the caller's, or NULL if the user has no such folder.
char *cache_path(const char *program, const struct image *image, char *const *arguments);
// NULL if there is none that fits the modules as they now are: those of the process `pid`, or on
// disk if that is 0.
struct profile *cache_load(const char *path, pid_t pid);
MUST_CHECK struct error *cache_save(const char *path, const struct profile *profile);
