// Finds the files that a profile's modules have now, which may be newer builds.
#pragma once
#include "binary/elf/image.h"
#include "model/profile/profile.h"

// Where to look. A zeroed one means the paths in the profile.
struct build_paths {
	const char *root; // Put before each path in the profile, such as "/proc/12/root"; or NULL.
	// The program, which may have moved; or NULL. Unless `is_named_by_user`, a file with
	// another name and ID is taken for a launcher, and passed over.
	const char *executable;
	bool is_named_by_user;
	// Files that replace the libraries whose names they share, versions apart.
	const char *const *libraries;
	size_t library_count;
};

// NULL if there is no such file. The result is the caller's.
struct image *builds_open(const struct profile *profile, uint32_t module,
			  const struct build_paths *where);
// The image's path as the program sees it, without the root. The result is the caller's.
char *builds_path(const struct image *image, const struct build_paths *where);
// Of a base name, without the version that may follow ".so".
size_t builds_unversioned_length(const char *name);
bool builds_share_name(const char *path, const char *other); // As libz.so.1.2 and libz.so.1.3 do.
// A function's name, or if that is NULL, FILE!0xOFFSET. The result is the caller's.
char *builds_label(const char *path, const char *name, uint64_t key);
