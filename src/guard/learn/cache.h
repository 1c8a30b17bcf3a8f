// The profiles that were learned on live traffic, kept in $XDG_CACHE_HOME/perfguard.
#pragma once
#include "binary/elf/image.h"
#include "model/profile/profile.h"

// Where the profile of this build, with these arguments, belongs. The image is NULL for a script.
// The arguments are read as the process `pid` would read them. The result is the caller's, or NULL
// if the user has no such folder.
char *cache_path(const char *program, const struct image *image, char *const *arguments, pid_t pid);
// The path of one of the profile's modules that has changed, or NULL. They are compared with those
// of the process `pid`, or with those on disk if that is 0.
const char *cache_find_changed(const struct profile *profile, pid_t pid);
struct profile *cache_load(const char *path, pid_t pid); // NULL if none is there, or it is stale.
MUST_CHECK struct error *cache_save(const char *path, const struct profile *profile);
char *cache_set_aside(const char *path); // Returns its new path, which is the caller's, or NULL.
